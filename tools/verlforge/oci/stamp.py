"""Fills labels with the keys that Bazel's --workspace_status_command printed."""

import re

from verlforge.core.errors import UserError
from verlforge.plan.image_specs import Stamp

_KEY = re.compile(r"\{([A-Z_][A-Z0-9_]*)\}")


def stamped_labels(stamp: Stamp) -> dict[str, str]:
    texts = (file.read_text("utf-8", "replace") for file in stamp.status_files)
    status = dict(line.partition(" ")[::2] for text in texts for line in text.split("\n") if line)
    for name, label in stamp.labels.items():
        if missing := [key for key in _KEY.findall(label.text) if key not in status]:
            raise UserError(
                f"{label.where}: stamped_labels: {name} needs {missing[0]}, which the workspace "
                "status lacks.",
                f"give Bazel a --workspace_status_command that prints a line `{missing[0]} VALUE`.",
            )
    return {
        name: _KEY.sub(lambda key: status[key[1]], label.text)
        for name, label in stamp.labels.items()
    }

"""Audits a built image as a Bazel test: IMAGE_DESCRIPTION SETTINGS_FILE HOST_PATHS_FILE.

The host paths come from a declared input, so Bazel runs the test again when they change.
"""

import json
import os
import sys
from pathlib import Path

from verlforge.audit.image import Image
from verlforge.audit.junit import junit
from verlforge.audit.report import audit, subject_of
from verlforge.config.audit import AuditSettings
from verlforge.core.errors import report, run_main
from verlforge.core.host.settings import load_settings
from verlforge.oci.built import BuiltImage
from verlforge.sandbox.store import Store


def main() -> int:
    description, settings_file, host_paths_file = map(Path, sys.argv[1:])
    settings = AuditSettings.model_validate_json(settings_file.read_bytes())
    host_paths = json.loads(host_paths_file.read_bytes())
    with Store(load_settings()) as store:
        image = Image.built(built := BuiltImage.load(description), store)
        found = audit(subject_of(image, settings, host_paths=host_paths), progress=report)
    print("\n".join(found.lines()).encode(errors="backslashreplace").decode())
    if results := os.environ.get("XML_OUTPUT_FILE"):
        Path(results).write_bytes(junit(found, built.name))
    return int(bool(found.findings))


if __name__ == "__main__":
    run_main(main)

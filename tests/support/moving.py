"""The team of docs/moving.md: its files, its indexes and its git repository."""

import re
from pathlib import Path

from support import packages

PASSWORD = "s3cret-of-the-index"
# A build back end this small keeps PyPI out of the test.
_BACK_END = """\
import pathlib, tomllib, zipfile

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    project = tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]
    stem = project["name"].replace("-", "_") + "-" + project["version"]
    fields = ["Metadata-Version: 2.1", "Name: " + project["name"], "Version: " + project["version"]]
    fields += ["Requires-Dist: " + text for text in project["dependencies"]]
    files = {path.name: path.read_text() for path in pathlib.Path().glob("*.py")}
    files[stem + ".dist-info/METADATA"] = "\\n".join(fields) + "\\n"
    files[stem + ".dist-info/WHEEL"] = (
        "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
    )
    files[stem + ".dist-info/RECORD"] = "".join(name + ",,\\n" for name in files)
    with zipfile.ZipFile(f"{wheel_directory}/{stem}-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return stem + "-py3-none-any.whl"
"""


def pyproject(name, *dependencies):
    return (
        '[build-system]\nrequires = ["back-end"]\nbuild-backend = "back_end"\n'
        f'[project]\nname = "{name}"\nversion = "1.0"\ndependencies = {list(dependencies)}\n'
    )


FILES = {
    ".dockerignore": "configs/**/*.log\n",
    "requirements.txt": "# The team's packages.\ncorp-metrics\nplain<2\n",
    "rewards/pyproject.toml": pyproject("rewards", "corp-graders"),
    "rewards/rewards.py": "import corp_core, corp_graders, plain\nprint(plain.VERSION)\n",
    "configs/grpo.yaml": "steps: 3\n",
    "configs/more/eval.yaml": "steps: 1\n",
    "configs/more/last.log": "left out\n",
    "start.sh": '#!/bin/sh\necho "$(id -un) $PWD $(cat "$TEAM_CONFIG" /etc/team/versions.txt)"\n',
}
GRADERS = {"pyproject.toml": pyproject("corp-graders", "plain"), "corp_graders.py": ""}


def publish(folder, public, private):
    private.login = f"ci:{PASSWORD}"
    for server, name, version, text, requires in [
        (public, "back_end", "1.0", _BACK_END, []),
        (public, "plain", "1.0", "VERSION = 1", []),
        (public, "plain", "2.0", "VERSION = 2", []),
        (private, "corp_metrics", "1.0", "", ["corp-core"]),
        (private, "corp_core", "1.0", "", ["plain"]),
    ]:
        wheel = packages.wheel(folder, name, version, {f"{name}.py": text}, requires)
        server.publish(wheel.name, wheel.read_bytes())


def shown(language, replacements):
    """Returns the page's one block of this language, with other servers in place of its own."""
    [text] = re.findall(rf"(?s)```{language}\n(.*?)```", Path("docs/moving.md").read_text())
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text

"""Reads a file of requirements, whose name tells its kind."""

import re
from collections.abc import Sequence
from pathlib import Path

from verlforge.config.requirements import files
from verlforge.config.requirements.model import Requirements
from verlforge.config.requirements.pylock import read_pylock
from verlforge.config.requirements.pyproject import read_pyproject
from verlforge.config.requirements.requirements_txt import read_requirements_txt
from verlforge.config.requirements.uv_lock import read_uv_lock
from verlforge.core.errors import UserError

_NAME_IT = "and name that file under `requirements`."
_OTHER_KINDS = {
    r"poetry\.lock": f"run `poetry export -o requirements.txt`, {_NAME_IT}",
    r"pdm\.lock": f"run `pdm export -o requirements.txt`, {_NAME_IT}",
    r"Pipfile(\.lock)?": f"run `pipenv requirements --hash > requirements.txt`, {_NAME_IT}",
    r"setup\.(py|cfg)": f"run `pip-compile setup.py -o requirements.txt`, {_NAME_IT}",
    r".*\.ya?ml": "list the conda packages under the stack's `conda`. Copy the entries under "
    f"`pip:` into a requirements.txt, {_NAME_IT}",
    r".*\.toml": "name it pyproject.toml, pylock.toml or pylock.NAME.toml, whichever it is.",
}


def read_requirements(
    file: Path, extras: Sequence[str] = (), groups: Sequence[str] = (), python: str = "3.12"
) -> Requirements:
    """Returns what a file asks for in an image with that Python, such as "3.12"."""
    file = files.inside(file, str(file))
    if file.name == "pyproject.toml":
        return read_pyproject(file, extras, groups, python)
    if file.name == "uv.lock":
        return read_uv_lock(file, extras, groups, python)
    if re.fullmatch(r"pylock(\.[^.]+)?\.toml", file.name):
        return read_pylock(file, extras, groups, python)
    for pattern, fix in _OTHER_KINDS.items():
        if re.fullmatch(pattern, file.name):
            raise UserError(f"{file}: requirements cannot be read from this kind of file.", fix)
    if extras or groups:
        raise UserError(
            f"{file}: a requirements file has no extras or groups to choose from.",
            "remove `extras` and `groups`, or name the project's pyproject.toml or uv.lock.",
        )
    return read_requirements_txt(file, python)

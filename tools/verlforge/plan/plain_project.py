"""Recognises a project whose build only copies its Python files, so that an edit needs no build."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from verlforge.config.requirements.files import exists, read_text
from verlforge.config.requirements.toml_file import TomlFile

# Any other requirement could be a plug-in, and each of these files can make a build run code.
_BACK_ENDS = ("setuptools.build_meta", "hatchling.build")
_REQUIREMENTS = {"setuptools", "wheel", "hatchling"}
_OTHER_SETTINGS = ("setup.py", "setup.cfg", "hatch.toml")
_SELECTING_KEYS = (
    *(f"setuptools.{key}." for key in ("packages", "py-modules", "package-dir", "package-data")),
    *("setuptools.include-package-data.", "setuptools.exclude-package-data."),
    *(f"hatch.build.targets.wheel.{key}." for key in ("packages", "include", "exclude", "sources")),
    *("hatch.build.targets.sdist.", "hatch.envs."),
)


def only_copies_python(folder: Path, build_requires: Sequence[str]) -> bool:
    """Is false in any doubt. Reading the stack has checked the pyproject.toml already."""
    file = folder / "pyproject.toml"
    data = TomlFile(read_text(file, str(file)), str(file)).data
    system, tools = data.get("build-system", {}), data.get("tool", {})
    required = {canonicalize_name(Requirement(text).name) for text in build_requires}
    settings = _keys({name: tools[name] for name in ("setuptools", "hatch") if name in tools})
    return (
        system.get("build-backend", "setuptools.build_meta") in _BACK_ENDS
        and "backend-path" not in system
        and required <= _REQUIREMENTS
        and not data["project"].get("dynamic")
        and not any(exists(folder / name) for name in _OTHER_SETTINGS)
        and all(key.startswith(_SELECTING_KEYS) for key in settings)
    )


def _keys(table: Mapping[str, Any]) -> Iterator[str]:
    for name, value in table.items():
        for rest in _keys(value) if isinstance(value, dict) and value else [""]:
            yield f"{name}.{rest}"

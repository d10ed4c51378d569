"""What each contender is asked to put on top of the base."""

import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from dev.bench.checkout import system_keys
from verlforge.archive.entry import Entry
from verlforge.archive.python_layout import PythonLayout
from verlforge.config.definition import Definition
from verlforge.core.lockfile import LockedFile
from verlforge.oci.layer.prune import Pruner
from verlforge.plan.image_specs import Prune
from verlforge.plan.variables import built_in_variables, expand

Wheels = Mapping[LockedFile, Path]
TEAM = "team"
"""The name and the folder of the team's own package."""


@dataclass(frozen=True)
class Contents:
    wheels: Wheels
    keys: Mapping[str, Any]
    """The settings of verlforge's stack."""
    pruned: Mapping[str, list[str]] = field(default_factory=dict)
    """The files that those settings leave out, by wheel."""
    expected: str = ""
    """The pin that the authors expect to move. Without one, nothing is going to move."""
    project: Mapping[str, str] = field(default_factory=dict)
    """The files of the team's package."""

    def write_project(self, parent: Path) -> None:
        for name, text in self.project.items():
            (file := parent / TEAM / name).parent.mkdir(parents=True, exist_ok=True)
            if not file.exists() or file.read_text() != text:
                file.write_text(text)


def contents_of(definition: Definition, wheels: Wheels, expected: str) -> Contents:
    """Keeps the stack's `prune` and `layers`, as far as they are about these wheels."""

    def matches(pattern: str) -> bool:
        return any(fnmatchcase(wheel.name, pattern) for wheel in wheels)

    stack = definition.stack
    prune = [rule.model_dump() for rule in stack.prune if matches(rule.package)]
    layers = {name: own for name, all_ in stack.layers.items() if (own := [*filter(matches, all_)])}
    keys = system_keys(definition) | {"prune": prune, "layers": layers}
    return Contents(wheels, keys, _pruned(definition, wheels), expected)


def _pruned(definition: Definition, wheels: Wheels) -> dict[str, list[str]]:
    stack, kept, every = definition.stack, set[str](), {}
    variables = built_in_variables(stack.architectures, PythonLayout())
    for wheel, path in wheels.items():
        rules = [rule for rule in stack.prune if fnmatchcase(wheel.name, rule.package)]
        paths, folders = (
            [
                expand(text, variables, definition.stack_file)
                for r in rules
                for text in getattr(r, key)
            ]
            for key in ("paths", "other_architectures_in")
        )
        every[wheel.name] = entries = list(_entries(path))
        kept |= {e.path for e in Pruner(Prune(paths, folders, stack.architectures)).kept(entries)}
    # A path that one wheel loses and another has stays, as it does in verlforge's image.
    gone = {
        name: [e.path for e in entries if e.path not in kept] for name, entries in every.items()
    }
    return {name: paths for name, paths in gone.items() if paths}


def _entries(wheel: Path) -> Iterator[Entry]:
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            if not name.endswith("/"):
                yield Entry(f"{PythonLayout().site_packages}/{name}")


def team_project(edit: str) -> dict[str, str]:
    """Gives a package of 20 modules, one of which holds the text `edit`."""
    files = {
        f"{TEAM}/reward{number}.py": "".join(
            f"def score{line}(x):\n    return x * {number} + {line}\n" for line in range(100)
        )
        for number in range(19)
    }
    files[f"{TEAM}/__init__.py"] = f"EDIT = {edit!r}\n"
    files["pyproject.toml"] = (
        '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
        f'[project]\nname = "{TEAM}"\nversion = "1"\n[tool.setuptools]\npackages = ["{TEAM}"]\n'
    )
    return files

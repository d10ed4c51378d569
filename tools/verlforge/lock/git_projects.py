"""Pins a requirement that names a git repository, and finds out what its project needs."""

import dataclasses
import os
import re
import sys
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit, urlunsplit

import build

from verlforge.archive.package import reading, source_entries
from verlforge.archive.tree import TreeWriter
from verlforge.config.requirements.pyproject import dependencies_of
from verlforge.core import process
from verlforge.core.errors import UserError, report
from verlforge.lock.provided import Provided
from verlforge.lock.urls import UrlResolver
from verlforge.lock.uv import Uv

_RECIPE_FIX = "give it a recipe that lists its `requires`, as docs/native-packages.md shows."


@dataclass(frozen=True)
class GitProject:
    provided: Provided
    build_requires: list[str]


def git_project(name: str, link: str, origin: str, urls: UrlResolver, uv: Uv) -> GitProject:
    """`link` has the form git+URL@REVISION#subdirectory=FOLDER, whose last two parts may lack."""
    parts = urlsplit(link.removeprefix("git+"))
    path, _, revision = parts.path.partition("@")
    url, revision = urlunsplit(parts._replace(path=path, fragment="")), unquote(revision) or "HEAD"
    folder = os.path.normpath(parse_qs(parts.fragment).get("subdirectory", ["."])[0].strip("/"))
    pin = urls.git(name, "", url, revision, origin)
    tree, [archive] = uv.context.store.scratch(), uv.context.downloaded([pin])
    with reading(archive):
        TreeWriter(tree).write(source_entries(archive, "src"))
    source, where = (tree / "src" / folder).resolve(), f"{origin}: {link}"
    is_project = any((source / file).is_file() for file in ("pyproject.toml", "setup.py"))
    if not (source.is_relative_to(tree.resolve()) and is_project):
        raise UserError(
            f"{where} has no pyproject.toml or setup.py in the folder '{folder}'.",
            "end the URL with #subdirectory=FOLDER, where FOLDER holds the project.",
        )
    # The tree has no .git, from which setuptools-scm would take the version.
    tag = re.fullmatch(r"v?(\d+(\.\d+)+((a|b|rc|\.post)\d+)?)", revision)
    version = tag[1] if tag else f"0+g{pin.details['commit'][:12]}"
    described, needs = _describe(source, _BackEnd(uv, version, where), where)
    if described.name != name:
        raise UserError(
            f"{where} holds the project {described.name}, not {name}.",
            f"write the requirement as `{described.name} @ {link}`.",
        )
    details = {key: value for key, value in pin.details.items() if key != "subdirectory"}
    details |= {} if folder == "." else {"subdirectory": folder}
    file = dataclasses.replace(pin, version=described.version, details=details)
    holder = f"the requirement on {link} in {origin}"
    return GitProject(dataclasses.replace(described, holder=holder, file=file), needs)


class _BackEnd:
    """Runs a project's build back end on this machine, as pip does to learn its requirements."""

    def __init__(self, uv: Uv, version: str, where: str) -> None:
        self._uv, self._version, self._where = uv, version, where
        self.work = uv.context.store.scratch()

    def install(self, requirements: Iterable[str]) -> None:
        if wanted := sorted(requirements):
            result = self._uv.pip(self.work, self._where, "install", "--target=tools", *wanted)
            result.check(f"{self._where}: its build requirements conflict", _RECIPE_FIX)

    def __call__(
        self,
        cmd: Sequence[str],
        cwd: str | None = None,
        extra_environ: Mapping[str, str] | None = None,
    ) -> None:
        env = {
            "HOME": str(self.work),
            "PATH": os.environ.get("PATH", os.defpath),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONPATH": str(self.work / "tools"),
            "SETUPTOOLS_SCM_PRETEND_VERSION": self._version,
            **(extra_environ or {}),
        }
        result = process.run(cmd, env=env, cwd=Path(cwd or "."))
        result.check(f"{self._where} fails when it is asked for its requirements", _RECIPE_FIX)


def _describe(source: Path, back_end: _BackEnd, where: str) -> tuple[Provided, list[str]]:
    try:
        builder = build.ProjectBuilder(source, sys.executable, runner=back_end)
        needs = set(builder.build_system_requires)
        if stated := _stated(source / "pyproject.toml", where):
            return stated, sorted(needs)
        report(f"Running the build back end of {where} to learn its requirements")
        back_end.install(needs)
        back_end.install(further := builder.get_requires_for_build("wheel"))
        metadata = Path(builder.metadata_path(back_end.work / "metadata"), "METADATA")
    except build.BuildBackendException as error:
        if isinstance(error.exception, UserError):
            raise error.exception from error
        raise UserError(f"{where}: {error}.", _RECIPE_FIX) from error
    except build.BuildException as error:
        raise UserError(f"{where}: {error}.", "name a revision that can be built.") from error
    return Provided.from_metadata(metadata.read_text("utf-8", "replace")), sorted(needs | further)


def _stated(pyproject: Path, where: str) -> Provided | None:
    text = pyproject.read_text("utf-8", "replace") if pyproject.is_file() else ""
    project, requires = tomllib.loads(text).get("project", {}), dependencies_of(text, where)
    if requires is None or not {"name", "version"} <= project.keys():
        return None
    return Provided.stated(project["name"], project["version"], requires)

"""Reads pip's requirements files."""

import getopt
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement

from verlforge.config.requirements import entries, files, target
from verlforge.config.requirements.model import Line, Requirements, combined
from verlforge.config.requirements.pyproject_file import NAME, PyprojectFile, local_path, project_at
from verlforge.core.errors import UserError

_MAX_NESTING = 32
_SHORT = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
    "-C": "--config-settings",
}
_FOLLOWED = ("requirement=", "constraint=", "editable=", "index-url=", "extra-index-url=", "hash=")
_WITHOUT_EFFECT = (
    "require-hashes",
    "no-require-hashes",
    "prefer-binary",
    "only-binary=",
    "trusted-host=",
    "use-feature=",
)
_PRERELEASE = "ask for each pre-release by its version, as in NAME>=2.0rc1."
_RECIPE = "make the package a native package, whose recipe says how to build it."
_REFUSED = {
    "find-links=": "name each wheel as NAME @ https://HOST/FILE.whl, or put the files on an index "
    "and declare it under the stack's `indexes`.",
    "no-index": "declare where the packages come from under the stack's `indexes`.",
    "no-binary=": _RECIPE,
    "config-settings=": _RECIPE,
    "global-option=": _RECIPE,
    "install-option=": _RECIPE,
    "no-build-isolation": _RECIPE,
    "no-deps": "list the package under the stack's `without_requirements`.",
    "pre": _PRERELEASE,
    "all-releases=": _PRERELEASE,
    "only-final=": "limit the package's version if locking picks a pre-release.",
}


def read_requirements_txt(file: Path, python: str) -> Requirements:
    return combined(_Reader(python).read(file, str(file), (), constraints=False))


def logical_lines(file: Path, origin: str) -> Iterator[Line]:
    """Joins continued lines, and drops comments and empty lines."""
    pieces: list[str] = []
    for number, text in enumerate([*files.read_text(file, origin).split("\n"), ""], 1):
        code = re.split(r"(?<!\S)#", text, maxsplit=1)[0].rstrip()
        pieces.append(code.removesuffix("\\"))
        if not code.endswith("\\"):
            if joined := "".join(pieces).strip():
                yield Line(joined, f"{file}:{number - len(pieces) + 1}")
            pieces = []


class _Reader:
    def __init__(self, python: str) -> None:
        self._python = python
        self._done: set[tuple[Path, bool]] = set()

    def read(
        self, file: Path, origin: str, above: tuple[Path, ...], *, constraints: bool
    ) -> Iterator[Requirements]:
        if file in above or len(above) > _MAX_NESTING:
            raise UserError(
                f"{origin}: {file} includes itself, or is over {_MAX_NESTING} includes deep.",
                "remove this line.",
            )
        if (file, constraints) in self._done:
            return
        for line in logical_lines(file, origin):
            text, options = _split_options(line)
            hashes = [value for name, value in options if name == "--hash"]
            if text:
                yield self._requirement(Line(text, line.origin), hashes, file, constraints)
            elif hashes:
                raise UserError(
                    f"{line.origin}: this hash belongs to no requirement.",
                    "end the line before it with a backslash.",
                )
            for name, value in options:
                if name in ("--index-url", "--extra-index-url"):
                    yield entries.index(value, line.origin)
                elif name in ("--requirement", "--constraint"):
                    included = _included(file, value, line.origin)
                    limits = name == "--constraint"
                    yield from self.read(included, line.origin, (*above, file), constraints=limits)
        self._done.add((file, constraints))

    def _requirement(
        self, line: Line, hashes: list[str], file: Path, constraint: bool
    ) -> Requirements:
        origin = line.origin
        unnamed = _unnamed(line.text)
        requirement = entries.parsed(unnamed[1] if unnamed else line.text, origin)
        if not target.applies(requirement.marker, self._python, origin):
            return Requirements()
        location = unnamed[0] if unnamed else requirement.url
        if constraint and location:
            raise entries.url_in_limit("a package", origin)
        if constraint:
            found = Requirements(constraints=[entries.limit(requirement, origin)])
        elif not location:
            found = Requirements(wheels=[entries.line_of(requirement, origin)])
        elif path := local_path(location, origin):
            folder = files.inside(_project_folder(file, path), origin)
            if unnamed:
                requirement.name = str(PyprojectFile.of_project(folder, origin).name)
            found = project_at(folder, requirement, origin)
        else:
            if unnamed:
                _name_after_url(requirement, location, origin)
            found = entries.remote(requirement, location, origin)
        if hashes and location and (found.projects or location.startswith("git+")):
            raise UserError(
                f"{origin}: a folder or a git repository has no file to compare with --hash.",
                "remove the hash.",
            )
        allowed = entries.sha256_hashes(hashes, origin) if hashes else []
        return entries.with_hashes(found, requirement.name, allowed)


def _split_options(line: Line) -> tuple[str, list[tuple[str, str]]]:
    """Returns the requirement, which may be empty, and the options by their long names."""
    text = line.text
    # What follows -e can have a marker, whose quotes must be kept.
    if editable := re.match(r"(-e|--editable(=|\s))\s*(\"[^\"]*\"|'[^']*'|\S+)", text):
        location, text = editable[3].strip("\"'"), text[editable.end() :]
        is_plain_name = re.fullmatch(r"[\w.-]+(\[.*\])?;?", location) and text.lstrip()[:1] != "@"
        text = f"./{location}{text}" if is_plain_name else location + text
    start = re.search(r"(?<!\S)-", text)
    if not start:
        return text, []
    long_names = [*_FOLLOWED, *_WITHOUT_EFFECT, *_REFUSED]
    try:
        tail = text[start.start() :]
        # shlex is slow, and a file with hashes has thousands of words that need no unquoting.
        words = shlex.split(tail) if re.search(r"[\"'\\]", tail) else tail.split()
        given, rest = getopt.gnu_getopt(words, "r:c:e:i:f:C:", long_names)
    except (ValueError, getopt.GetoptError) as error:
        raise UserError(
            f"{line.origin}: {entries.shown(line.text)} cannot be read: {error}.",
            "correct the option or remove it. docs/requirements.md lists the options.",
        ) from None
    options = [(_SHORT.get(name, name), value) for name, value in given]
    for name, _ in options:
        if fix := _REFUSED.get(name[2:]) or _REFUSED.get(f"{name[2:]}="):
            raise UserError(f"{line.origin}: {name} is not supported.", f"remove it, and {fix}")
    if rest or any(name == "--editable" for name, _ in options):
        raise UserError(
            f"{line.origin}: {entries.shown(line.text)} has a requirement after an option.",
            "put each requirement on a line of its own, and quote a path that has a space in it.",
        )
    return text[: start.start()].strip(), options


def _unnamed(text: str) -> tuple[str, str] | None:
    """Splits a bare URL or path from its extras and marker, which get a name to stand in."""
    is_url = re.match(r"[\w+]+://|file:|git\+", text)
    # A URL may have a semicolon in it, so there pip wants a space before the marker.
    location, *marker = re.split(r";\s|\s;" if is_url else ";", text, maxsplit=1)
    location, extras = location.strip(), ""
    if found := re.search(r"\[[^\[\]]*\]$", location):
        location, extras = location[: found.start()], found[0]
    is_path = location.startswith(".") or "/" in location or entries.ARCHIVE.search(location)
    if not is_url and (not is_path or re.match(r"[\w.-]+\s*(\[.*\])?\s*[@=<>!~]", location)):
        return None
    return location, ";".join([f"NAME{extras}", *marker])


def _name_after_url(requirement: Requirement, url: str, origin: str) -> None:
    named = entries.parsed(entries.name_in(url, origin), origin)
    requirement.name = named.name
    requirement.extras |= named.extras


def _included(file: Path, path: str, origin: str) -> Path:
    if "://" in path:
        raise UserError(
            f"{origin}: a requirements file cannot be read from a URL.",
            "save the file in the workspace, and give its relative path.",
        )
    entries.refuse_variables(path, origin)
    return files.inside(file.parent / path, origin)


def _project_folder(file: Path, path: Path) -> Path:
    """pip starts from where it is run, which is usually the file's folder or one above it."""
    for start in file.parents:
        folder = files.normalised(start / path)
        if files.is_inside(folder) and any(files.exists(folder / n) for n in (NAME, "setup.py")):
            return folder
    return file.parent / path

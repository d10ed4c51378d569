"""Tells a module that only an optional part needs from one that a distribution must have."""

import re

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from verlforge.audit.files import Files
from verlforge.audit.jobs import Outcome
from verlforge.audit.python import Distribution, Python

TAKEN_FOR_GRANTED = frozenset(
    {"asynchat", "asyncore", "audioop", "cgi", "crypt", "distutils", "imghdr", "imp", "lib2to3"}
    | {"pipes", "pkg_resources", "setuptools", "telnetlib"}
)
"""Packages use these without requiring them, because every Python once had them."""
_PROJECTS = {"bs4": "beautifulsoup", "cv2": "opencv", "PIL": "pillow", "sklearn": "scikitlearn"}
_NAMES_AN_EXTRA = re.compile(r"(?is)(?=.*install).*(\w\[[\w,-]+\]|\bextras?\b)")
_SAYS_ABSENT = re.compile(r"(?i)(is not|isn't) installed|not found in your env|optional dependenc")
_NO_PROGRAM = re.compile(r"(?s)\b(executable|program|command)\b.*\bPATH\b")
_ADVISES = re.compile(r"(?i)pip3? install|please install")


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def is_named_after(name: str, distribution: Distribution) -> bool:
    """Whether a module or a command bears the distribution's name, as yaml does PyYAML's."""
    own = re.escape(_letters(name))
    return bool(re.fullmatch(f"(py|python)?{own}(py|python)?", _letters(distribution.name)))


def _could_give(requirement: Requirement, module: str) -> bool:
    top = module.partition(".")[0]
    project, wanted = _letters(requirement.name), _PROJECTS.get(top, _letters(top))
    return wanted in project or project in _letters(module)


def _is_needed(requirement: Requirement, python: Python) -> bool:
    return not requirement.marker or requirement.marker.evaluate({**python.markers, "extra": ""})


def _says_so(outcome: Outcome) -> bool:
    """Advice to install something is not enough, since a wrong version gets that too."""
    return bool(_NAMES_AN_EXTRA.match(outcome.error) or _SAYS_ABSENT.search(outcome.error))


def lacks_a_stranger(outcome: Outcome, owner: Distribution, python: Python, files: Files) -> bool:
    """Whether it failed for want of a package that is absent, and that `owner` does not require."""
    if not (missing := outcome.missing):
        return _says_so(outcome)
    parents = [missing.rsplit(".", cut)[0] for cut in range(1, missing.count(".") + 1)]
    folders = (f"{site}/{parent.replace('.', '/')}" for site in python.sites for parent in parents)
    is_part = any(files.resolve(f"{f}/__init__.py") or files.resolve(f"{f}.py") for f in folders)
    absent = (r for r in owner.requires if canonicalize_name(r.name) not in python.installed)
    is_required = any(_is_needed(each, python) and _could_give(each, missing) for each in absent)
    return not (is_part or is_required or missing.partition(".")[0] in TAKEN_FOR_GRANTED)


def lacks_an_extra(outcome: Outcome, owner: Distribution, python: Python, files: Files) -> bool:
    """Whether what it lacks belongs to an extra, by the metadata or by the error's own words."""
    extras = (each for each in owner.requires if "extra" in str(each.marker))
    is_declared = bool(outcome.missing) and any(_could_give(r, outcome.missing) for r in extras)
    is_advised = _says_so(outcome) or bool(_ADVISES.search(outcome.error))
    return (is_declared or is_advised) and lacks_a_stranger(outcome, owner, python, files)


def lacks_a_program(outcome: Outcome) -> bool:
    """Whether the error asks for a program on PATH, which no metadata could have required."""
    return not outcome.missing and bool(_NO_PROGRAM.search(outcome.message))

"""Checks that each distribution imports for an unknown user, on a read-only root, offline."""

import posixpath
import stat
import threading
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from weakref import WeakKeyDictionary

from verlforge.audit.blame import frames_in_packages
from verlforge.audit.files import Files
from verlforge.audit.finding import Finding, Note, Result, some
from verlforge.audit.jobs import Job, Outcome, logging_loader, run_jobs
from verlforge.audit.optional import (
    is_named_after,
    lacks_a_program,
    lacks_a_stranger,
    lacks_an_extra,
)
from verlforge.audit.programs import first_python
from verlforge.audit.python import NEEDS_DRIVER, Distribution, Python
from verlforge.audit.subject import Subject

# Wheels ship these by oversight, and nobody imports them.
_STRAY = frozenset(
    {"benchmark", "benchmarks", "conftest", "doc", "docs", "example", "examples", "scripts"}
    | {"setup", "test", "testing", "tests", "tools"}
)
IMPORT_SECONDS = 300
_STANDARD = ("bz2", "ctypes", "lzma", "sqlite3", "ssl", "zlib")
"""These load libraries too, so the order of imports can matter to them."""
_SURVEYS: WeakKeyDictionary[Python, dict[str, Outcome]] = WeakKeyDictionary()
_SURVEYING = threading.Lock()


def check_imports(subject: Subject) -> Iterator[Result]:
    if not (python := subject.python):
        why = "there is none on PATH, or the image has no shell"
        if (first := first_python(subject.image)) and subject.image.files.on_host("/bin/sh"):
            why = f"{first} is broken, as the `python` check reports"
        yield Note("imports", "", f"Python, because {why}")
        return
    yield from _check_permissions(subject, python)
    files, outcomes = subject.image.files, survey(subject, python)
    owners, chosen = _owners(files, python), subject.chosen
    # One fault may stop many imports. It is reported once, at the file that raised it.
    faults: dict[tuple[str, str, str], dict[str, bool]] = defaultdict(dict)
    for module, owner in owners.items():
        if not (outcome := outcomes[module]).error:
            continue
        if NEEDS_DRIVER.search(outcome.causes):
            yield Note("imports", owner.name, f"`import {module}`, which needs a GPU or its driver")
            continue
        working = [m for m, d in owners.items() if d is owner and not outcomes[m].error]
        is_second = bool(working) and not is_named_after(module, owner)
        is_second = is_second and lacks_a_stranger(outcome, owner, python, files)
        has_main = any(is_named_after(other, owner) for other in working)
        if is_second and (has_main or lacks_an_extra(outcome, owner, python, files)):
            text = f"`import {module}`, which needs {outcome.missing or 'an extra'}"
            yield Note("imports", owner.name, text, optional=True)
            continue
        package, file = [(owner.name, owner.info), *frames_in_packages(subject, outcome)][-1]
        # IPython requires matplotlib-inline and MLflow GitPython, each for one optional feature.
        is_unused = owner not in chosen and (
            lacks_a_program(outcome) or lacks_an_extra(outcome, owner, python, files)
        )
        faults[package, file, outcome.message][module] = is_second or is_unused
    for (package, file, error), modules in faults.items():
        cause = f"importing {some(modules)} fails: {error}"
        fix = f"pin {package} and its dependencies to compatible versions, or add what is missing."
        yield Finding("imports", package, file, cause, fix, doubtful=all(modules.values()))


def _owners(files: Files, python: Python) -> dict[str, Distribution]:
    return {m: d for d in python.installed.values() for m in top_level(d, files, python)}


def survey(subject: Subject, python: Python) -> dict[str, Outcome]:
    """Imports each top-level package in a process of its own. Checks share the one result."""
    with _SURVEYING:
        if python not in _SURVEYS:
            torch = python.installed.get("torch")
            jobs = {module: Job(f"import {module}", IMPORT_SECONDS) for module in _STANDARD}
            for module, owner in sorted(_owners(subject.image.files, python).items()):
                first = ("torch",) * (torch in python.needed_by(owner.name))
                jobs[module] = Job(f"__import__({module!r})", IMPORT_SECONDS, first)
            env = logging_loader("scopes")
            outcomes = run_jobs(subject.image, python.executable, list(jobs.values()), env)
            _SURVEYS[python] = dict(zip(jobs, outcomes, strict=True))
        return _SURVEYS[python]


def top_level(distribution: Distribution, files: Files, python: Python) -> list[str]:
    """Returns its public packages and modules. Those in a namespace get their dotted name."""
    sites = sorted(python.sites, key=len, reverse=True)  # A .pth file may add a folder inside one.
    endings = (".py", *python.suffixes)
    found = set()
    for path in distribution.files:
        site = next((site for site in sites if path.startswith(f"{site}/")), "")
        if site.startswith(distribution.site) and path.endswith(endings) and files.resolve(path):
            *folders, filename = path.removeprefix(f"{site}/").split("/")
            stem, dot, suffix = filename.partition(".")
            for depth in range(1, len(folders) + 1):
                if files.resolve(posixpath.join(site, *folders[:depth], "__init__.py")):
                    found.add(".".join(folders[:depth]))
                    break
            else:
                is_library = dot + suffix == ".so" and stem.startswith("lib")
                found |= (
                    {stem} if dot + suffix in endings and not (folders or is_library) else set()
                )
    names = [name for name in found or distribution.top_level if _is_public(name)]
    # If it has an ordinary package, its folders without __init__.py are taken to hold data.
    return sorted([name for name in names if "." not in name] or names)


def _is_public(name: str) -> bool:
    parts = name.split(".")
    return all(part.isidentifier() and part[0] != "_" and part not in _STRAY for part in parts)


def _check_permissions(subject: Subject, python: Python) -> Iterator[Finding]:
    """The sandbox's user owns every file, so importing cannot reveal unreadable ones."""
    files = subject.image.files
    used = [files.resolve(python.executable) or "/"]
    used += [path for site in python.sites for path in files.below(site)]
    folders = {
        str(p) for path in [used[0], *python.sites] for p in PurePosixPath(path, "x").parents
    }
    closed: dict[str, list[str]] = defaultdict(list)
    for path in (path for path in {*used, *folders} if path in files.nodes):
        mode = files.nodes[path].mode
        if not mode & (stat.S_IXOTH if stat.S_ISDIR(mode) else stat.S_IROTH):
            closed[subject.packages.name_of(path)].append(path)
    for package, paths in closed.items():
        more = f", nor {len(paths) - 1} more" * (len(paths) > 1)
        cause = f"other users cannot read it{more}"
        yield Finding("imports", package, min(paths), cause, "run `chmod -R o+rX` on it.")

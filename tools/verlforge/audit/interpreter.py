"""Checks the image's Python itself, its virtual environment, and the command that it starts."""

import posixpath
import re
from collections.abc import Iterator

from verlforge.audit import programs
from verlforge.audit.finding import IMAGE, Finding, Note, Result, some
from verlforge.audit.image import Image
from verlforge.audit.jobs import Job, run_jobs
from verlforge.audit.python import Python, start_error
from verlforge.audit.subject import Subject

_LIBRARY_OF = {
    "bz2": "bzip2",
    "ctypes": "libffi",
    "lzma": "liblzma",
    "sqlite3": "SQLite",
    "ssl": "OpenSSL",
    "zlib": "zlib",
}
"""The standard modules that packages count on, and that Python can be built without."""
_SHELL_WORDS = frozenset({".", "cd", "command", "eval", "exit", "export", "set", "source", "wait"})
_SECONDS = 120
_REMAKE = "create the virtual environment with a Python that the final image has, at the same path."


def check_interpreter(subject: Subject) -> Iterator[Result]:
    image, python = subject.image, subject.python
    first = programs.first_python(image)
    paths = [next(programs.on_path(image, name), "") for name in programs.PYTHON_NAMES]
    named = image.env.get("VIRTUAL_ENV", "").rstrip("/")
    paths += [first, f"{named}/bin/python" if named and image.files.resolve(named) else ""]
    yield from _check_programs(subject, list(dict.fromkeys(filter(None, paths))))
    yield from _check_start_command(image)
    if python:
        yield from _check_environment(image, python, named)
        yield from _check_standard_modules(subject, python)
    elif first and not programs.fault_of(image, first) and image.files.on_host("/bin/sh"):
        cause = f"it does not start: {start_error(image, first)}"
        fix = "copy its standard library and shared libraries too, and check PYTHONHOME."
        if home := _lost_home(image, first):
            cause, fix = f"its pyvenv.cfg names {home}, which does not exist, so {cause}", _REMAKE
        yield Finding("python", _owner(subject, first), first, cause, fix)
    if first and not python:
        yield Note("python", "", f"the Python packages, because {first} cannot be run")


def _owner(subject: Subject, path: str) -> str:
    return package.name if (package := subject.packages.of(path)) else IMAGE


def _prefix(program: str) -> str:
    return posixpath.dirname(posixpath.dirname(program))


def _lost_home(image: Image, program: str) -> str:
    """Returns the folder of the Python that a virtual environment was made from, if it is gone."""
    home = re.search(
        r"(?m)^home\s*=\s*(/.*?)\s*$", image.files.text(f"{_prefix(program)}/pyvenv.cfg")
    )
    return home[1] if home and not image.files.resolve(home[1]) else ""


def _check_programs(subject: Subject, paths: list[str]) -> Iterator[Finding]:
    """`python` and `python3` of one folder mostly share a fault, which is reported once."""
    image, seen = subject.image, set()
    for path in paths:
        if (fault := programs.fault_of(image, path)) and (_prefix(path), fault) not in seen:
            seen.add((_prefix(path), fault))
            cause, fix = fault
            if image.files.on_host(f"{_prefix(path)}/pyvenv.cfg") and not image.files.resolve(path):
                cause, fix = f"the virtual environment has no Python: {cause}", _REMAKE
            yield Finding("python", _owner(subject, path), path, cause, fix)


def _check_environment(image: Image, python: Python, named: str) -> Iterator[Finding]:
    files, prefix = image.files, _prefix(python.executable)
    if named and files.resolve(named) != files.resolve(prefix):
        state = "is not in use" if files.resolve(named) else "does not exist"
        cause = f"VIRTUAL_ENV names it, but it {state}; the audit ran {python.executable}"
        fix = f"create it and put {named}/bin first on PATH, or unset VIRTUAL_ENV."
        yield Finding("python", IMAGE, named, cause, fix, doubtful=True)
    for folder in programs.path_folders(image):
        if folder.endswith("venv/bin") and folder != f"{named}/bin" and not files.resolve(folder):
            cause = f"PATH names it, but it does not exist; the audit ran {python.executable}"
            fix = "copy the virtual environment into the image, or take it off PATH."
            yield Finding("python", IMAGE, folder, cause, fix, doubtful=True)
    if not files.on_host(settings := f"{prefix}/pyvenv.cfg"):
        return
    if home := _lost_home(image, python.executable):
        cause = f"it names {home}, which does not exist"
        yield Finding("python", IMAGE, settings, cause, _REMAKE, doubtful=True)
    sites = (files.resolve(f"{each}/site-packages") for each in files.children(f"{prefix}/lib"))
    filled = {s for s in sites if s and any(p.endswith("-info") for p in files.children(s))}
    for site in filled - set(python.sites):
        cause = (
            f"these packages are for {site.split('/')[-2]}, and {python.executable} is Python "
            f"{python.markers['python_version']}, which does not see them"
        )
        # If the right folder has packages too, these may only be left over.
        yield Finding("python", IMAGE, site, cause, _REMAKE, bool(filled & set(python.sites)))


def _check_standard_modules(subject: Subject, python: Python) -> Iterator[Finding]:
    jobs = [Job(f"import {module}", _SECONDS) for module in _LIBRARY_OF]
    outcomes = run_jobs(subject.image, python.executable, jobs)
    failed: dict[str, list[str]] = {}
    for module, outcome in zip(_LIBRARY_OF, outcomes, strict=True):
        if outcome.error:
            failed.setdefault(outcome.message, []).append(module)
    for message, modules in failed.items():
        cause = f"its standard module {some(modules)} does not import: {message}"
        libraries = some(_LIBRARY_OF[module] for module in modules)
        fix = f"install {libraries}; if Python was built without its headers, build Python again."
        yield Finding("python", _owner(subject, python.executable), python.executable, cause, fix)


def _check_start_command(image: Image) -> Iterator[Finding]:
    words, in_shell = programs.start_command(image)
    if not words or (in_shell and words[0] in _SHELL_WORDS):
        return
    key = "ENTRYPOINT" if image.settings.get("Entrypoint") else "CMD"
    path = programs.find(image, words[0])
    absent = "it is not on PATH", f"install it, add its folder to PATH, or correct {key}."
    if fault := programs.fault_of(image, path) if path else absent:
        volumes = image.settings.get("Volumes") or {}
        is_mounted = any(path.startswith(f"{str(volume).rstrip('/')}/") for volume in volumes)
        cause = f"the image's {key} cannot start: {fault[0]}"
        yield Finding("python", IMAGE, path or words[0], cause, fault[1], is_mounted)

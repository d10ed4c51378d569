"""What the chosen packages use from other distributions, and what the image says to each use.

`names` and `calls` share this. A module that is not installed at all is an optional back end, and
so is the file or function that imports it: `Requires-Dist` says what must be there.
"""

import multiprocessing
import os
import posixpath
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from verlforge.audit import own_code
from verlforge.audit.files import Files
from verlforge.audit.imports import top_level
from verlforge.audit.python import Distribution, Python
from verlforge.audit.references import Arguments, Reference, References, references_in
from verlforge.audit.scopes import Target
from verlforge.audit.subject import Subject

COMMAND = "(the image's command)"
Answer = Mapping[str, Any]
_Question = tuple[Target, Arguments | None]
_FILES_PER_PROCESS = 200


@dataclass
class User:
    """A distribution, or the script that the image starts, with what it uses from others."""

    name: str
    distribution: Distribution | None
    files: Sequence[str]
    commands: Sequence[str]
    """The files that its commands start in."""
    references: list[tuple[str, Reference]] = field(default_factory=list)
    absent: set[str] = field(default_factory=set)
    """The top-level modules that it imports and the image lacks."""
    assigned: set[str] = field(default_factory=set)
    patched: set[str] = field(default_factory=set)


@dataclass
class Usage:
    users: list[User]
    providers: Mapping[str, Distribution]
    answers: Mapping[_Question, Answer] = field(default_factory=dict)

    def provider(self, name: str) -> Distribution | None:
        parts = name.split(".")
        prefixes = (".".join(parts[:length]) for length in range(len(parts), 0, -1))
        return next(filter(None, map(self.providers.get, prefixes)), None)

    def problems(self, user: User, calls: bool) -> Iterator[tuple[str, Reference, Answer]]:
        """Gives the user's calls, or else its other references, that the image objects to."""
        for path, reference in user.references:
            answer = self.answers.get((reference.target, reference.arguments))
            if answer and calls == (reference.arguments is not None):
                yield path, reference, answer


def usage_of(subject: Subject) -> Usage:
    """Call it through `Subject.once`."""
    if not (python := subject.python):
        return Usage([], {})
    files = subject.image.files
    providers = {m: d for d in python.installed.values() for m in top_level(d, files, python)}
    usage = Usage(list(_users(subject, python)), providers)
    present = {name for site in python.sites for name in _modules_in(site, files)}
    present |= sys.stdlib_module_names
    read = _read_all(files, usage.users)
    for user in usage.users:
        for path in dict.fromkeys([*user.files, *user.commands]):
            # A script imports the modules beside it first.
            beside = set() if user.distribution else _modules_in(posixpath.dirname(path), files)
            _add_file(usage, user, path, read[path], present, beside)
    questions = {(r.target, r.arguments) for user in usage.users for _, r in user.references}
    # The order of imports must not vary between runs.
    usage.answers = _ask(python, sorted(questions, key=lambda q: (q[0], str(q[1]))))
    return usage


def dotted(target: Target) -> str:
    return ".".join([target[0], *target[1]])


def _users(subject: Subject, python: Python) -> Iterator[User]:
    files = subject.image.files
    for own in subject.chosen:
        commands = [*own_code.entry_modules(own, files, python), *own_code.scripts_of(own, files)]
        modules = own_code.modules_of(own, files, python, vendored=own.name in subject.named)
        yield User(own.name, own, modules, commands)
    started = own_code.started_scripts(subject.image)
    if scripts := [path for path in started if not subject.packages.of(path)]:
        yield User(COMMAND, None, [], scripts)


def _modules_in(folder: str, files: Files) -> set[str]:
    return {posixpath.basename(path).partition(".")[0] for path in files.children(folder)}


def _read_all(files: Files, users: Sequence[User]) -> dict[str, References]:
    is_program = {path: False for user in users for path in user.files}
    is_program |= {path: True for user in users for path in user.commands}
    columns = (map(files.on_host, is_program), is_program.values())
    count = min(len(os.sched_getaffinity(0)), len(is_program) // _FILES_PER_PROCESS)
    if count < 2:
        return dict(zip(is_program, map(_read, *columns), strict=True))
    # Other checks may be running in threads, which makes a fork unsafe.
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
        return dict(zip(is_program, pool.map(_read, *columns, chunksize=20), strict=True))


def _read(file: Path | None, is_program: bool) -> References:
    return references_in(file.read_text("utf-8", "replace") if file else "", is_program)


def _add_file(
    usage: Usage, user: User, path: str, found: References, present: set[str], beside: set[str]
) -> None:
    user.absent |= (absent := found.imported - present - beside)
    user.assigned |= found.assigned
    user.patched |= found.patched
    imports = (reference for reference in found.certain if reference.is_import)
    optional = {r.function for r in imports if r.target[0].partition(".")[0] in absent}
    user.references += [
        (path, reference)
        for reference in [*found.certain, *found.calls]
        if not (0 in optional or reference.function in optional)
        and reference.target[0].partition(".")[0] not in beside
        and usage.provider(dotted(reference.target)) not in (None, user.distribution)
    ]


def _ask(python: Python, questions: Sequence[_Question]) -> dict[_Question, Answer]:
    request = [(*target, arguments) for target, arguments in questions]
    answers = python.ask(["usage_probe.py", "binding.py"], request) if request else []
    return {questions[answer["number"]]: answer for answer in answers}

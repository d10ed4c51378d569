"""Finds an import that breaks a later one, through a library that it leaves in the process.

The loader keeps one library of each name, and prefers symbols of those loaded with RTLD_GLOBAL.
What each import loads gives the few pairs that could clash, and those pairs are then run.
"""

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from verlforge.audit import elf
from verlforge.audit.finding import Finding, Note, Result, some
from verlforge.audit.imports import IMPORT_SECONDS, survey
from verlforge.audit.jobs import Job, Outcome, logging_loader, run_jobs
from verlforge.audit.python import Python
from verlforge.audit.subject import Subject
from verlforge.audit.symbols import read_symbols

_STUB = re.compile(r"/stubs/[^/]*$|(stub|fake|dummy|mock)[^/]*$")
_MOST_FIRSTS = 6
_MOST_VICTIMS = 4
"""For each library at fault, this many of the imports that it could break are tried."""


@dataclass(frozen=True)
class _Suspect:
    first: str
    second: str
    library: str
    """What `first` leaves in the process."""
    rival: str
    """What `second` gets in a process of its own."""


def check_import_order(subject: Subject) -> Iterator[Result]:
    if subject.python:
        yield from _Search(subject, subject.python).results()


def _importing(module: str, *first: str) -> Job:
    return Job(f"__import__({module!r})", IMPORT_SECONDS, first)


def _stem(path: str) -> str:
    """The hash that auditwheel adds stays, since the loader takes that for another library."""
    return posixpath.basename(path).partition(".so")[0]


class _Search:
    def __init__(self, subject: Subject, python: Python) -> None:
        self._subject, self._python, self._files = subject, python, subject.image.files
        self._owner = subject.packages.name_of
        self._symbols = functools.cache(lambda path: read_symbols(self._files.on_host(path)))
        imported = {m: o for m, o in survey(subject, python).items() if o.libraries and not o.error}
        # The import that loads least is the quickest to run, and the nearest to the cause.
        modules = sorted(imported, key=lambda module: (len(imported[module].libraries), module))
        self._loads = {module: set(imported[module].libraries) for module in modules}
        self._loaders: dict[str, list[str]] = defaultdict(list)
        self._sharers: dict[str, list[str]] = defaultdict(list)
        for module in modules:
            for path in imported[module].libraries:
                self._loaders[path].append(module)
            for path in filter(None, set(map(self._files.resolve, imported[module].made_global))):
                self._sharers[path].append(module)

    def results(self) -> Iterator[Result]:
        by_first: dict[str, dict[str, _Suspect]] = defaultdict(dict)
        for suspect in [*self._copies(), *self._shadows()]:
            by_first[suspect.first].setdefault(suspect.second, suspect)
        if untried := list(by_first)[_MOST_FIRSTS:]:
            yield Note("import-order", "", f"imports that follow that of {some(untried)}")
        suspects = [s for group in list(by_first.values())[:_MOST_FIRSTS] for s in group.values()]
        outcomes = self._run(_importing(s.second, s.first) for s in suspects)
        failed = [(s, o) for s, o in zip(suspects, outcomes, strict=True) if o.error]
        # The survey imported some of them after torch.
        alone = self._run(_importing(s.second) for s, _ in failed)
        broken: dict[str, list[tuple[_Suspect, Outcome]]] = defaultdict(list)
        for (suspect, outcome), control in zip(failed, alone, strict=True):
            if not (control.error or outcome.needs_gpu):
                broken[suspect.library].append((suspect, outcome))
        yield from (self._finding(pairs) for pairs in broken.values())
        for stub in filter(_STUB.search, self._sharers.keys() - broken.keys()):
            yield from self._check_stub(stub)

    def _run(self, jobs: Iterable[Job], env: dict[str, str] | None = None) -> list[Outcome]:
        return run_jobs(self._subject.image, self._python.executable, list(jobs), env)

    def _copies(self) -> Iterator[_Suspect]:
        """Finds imports that need more of a library than the copy of another import has."""
        by_name = defaultdict(list)
        for path in self._loaders:
            if not re.search(r"\.(cpython-[^/]*|abi3)\.so$", path):
                by_name[_stem(path)].append(path)
        pairs = ((a, b) for paths in by_name.values() for a in paths for b in paths if a != b)
        for library, rival in pairs:
            first = next((m for m in self._loaders[library] if rival not in self._loads[m]), "")
            seconds = [m for m in self._loaders[rival] if library not in self._loads[m]]
            if not (first and seconds):
                continue
            lacking = self._symbols(rival).defined - self._symbols(library).defined
            needy = [
                module
                for module in seconds
                if any(lacking & self._symbols(path).wanted for path in self._loads[module])
            ]
            yield from (_Suspect(first, each, library, rival) for each in needy[:_MOST_VICTIMS])

    def _shadows(self) -> Iterator[_Suspect]:
        """Finds imports whose libraries have functions that another import has made global."""
        offered = {name for path in self._sharers for name in self._symbols(path).functions}
        rivals = {p: both for p in self._loaders if (both := offered & self._symbols(p).functions)}
        for library in sorted(self._sharers, key=lambda path: (not _STUB.search(path), path)):
            first = self._sharers[library][0]
            seconds: dict[str, str] = {}
            for rival in sorted(rivals.keys() - self._loads[first]):
                if rivals[rival] & self._symbols(library).functions:
                    others = (m for m in self._loaders[rival] if library not in self._loads[m])
                    seconds.setdefault(next(others, ""), rival)
            for second in [m for m in self._loads if m in seconds][:_MOST_VICTIMS]:
                yield _Suspect(first, second, library, seconds[second])

    def _finding(self, pairs: list[tuple[_Suspect, Outcome]]) -> Finding:
        suspect, outcome = pairs[0]
        first, library, rival = suspect.first, suspect.library, suspect.rival
        seconds = some(each.second for each, _ in pairs)
        if _stem(library) == _stem(rival):
            how = f"which loads this copy in place of {rival}"
            fix = f"set LD_PRELOAD={rival} in the image, or replace this copy with one as new."
        else:
            how = f"which loads this library globally, so that it shadows {rival}"
            fix = f"import {seconds} first, or use a release of {first} that loads it locally."
        cause = f"importing {seconds} fails after `import {first}`, {how}: {outcome.message}"
        return Finding("import-order", self._owner(library), library, cause, fix, outcome.timed_out)

    def _check_stub(self, stub: str) -> Iterator[Finding]:
        """A library that takes its functions from a stub loads, and fails when it is called."""
        first, functions = self._sharers[stub][0], self._symbols(stub).functions
        users = [
            path
            for site in self._python.sites
            for path in self._files.below(site)
            if elf.LIBRARY_NAME.fullmatch(path)
            and path not in self._loads[first]
            and self._owner(path) != self._owner(stub)
            and functions & read_symbols(self._files.on_host(path)).wanted
        ]
        users = sorted(users, key=lambda path: path not in self._loaders)[:_MOST_VICTIMS]
        links = self._files.children(posixpath.dirname(stub))
        names = tuple(posixpath.basename(p) for p in links if self._files.resolve(p) == stub)
        jobs = (Job(self._loading(user), IMPORT_SECONDS, (first,), names) for user in users)
        outcomes = self._run(jobs, logging_loader("bindings"))
        for user, outcome in zip(users, outcomes, strict=True):
            resolve = self._files.resolve
            taken = [name for path, _, name in outcome.bindings if resolve(path) == user]
            others = (path for path in outcome.libraries if taken and not _STUB.search(path))
            real = [path for path in others if taken[0].encode() in self._symbols(path).defined]
            if real:
                cause = (
                    f"after `import {first}`, which loads this stub globally, {user} takes "
                    f"{some(taken)} from it and not from {real[0]}"
                )
                fix = f"set LD_PRELOAD={real[0]}, or use a {first} that loads its stub locally."
                # A stub that looks functions up may pass each call on to the real library.
                doubtful = b"dlsym" in self._symbols(stub).wanted
                yield Finding("import-order", self._owner(stub), stub, cause, fix, doubtful)
                return

    def _loading(self, library: str) -> str:
        """Returns code that loads it as its package does, or else as Python loads an extension."""
        if library in self._loaders:
            return _importing(self._loaders[library][0]).code
        return f"import ctypes; ctypes.CDLL({library!r})"

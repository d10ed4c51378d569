"""Checks that Python's extensions and their libraries load.

An extension may count on libraries that are in the process already: `import torch` comes before
`import flash_attn_2_cuda`. So what the loader cannot find is looked for among the libraries of the
extension's own distribution, of those that it requires, and of torch.

An extension that lacks a library is optional if its package only tries to import it, and goes on
without it. That does not excuse one that was built for another torch or GPU runtime.
"""

import dataclasses
import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from verlforge.audit import elf
from verlforge.audit.call_sites import Reach
from verlforge.audit.finding import Finding, Note, Result, some
from verlforge.audit.loader import Trace, trace
from verlforge.audit.python import NEEDS_DRIVER, Python
from verlforge.audit.reach import Code
from verlforge.audit.subject import Subject

_GLIBC_LOADER = "/lib64/ld-linux-x86-64.so.2"
_DRIVER_SYMBOL = re.compile(r"(cu|nvml)[A-Z]|cuvid")
_TORCH_SYMBOL = re.compile(r"_Z\D*(2at|3c10|5torch|6caffe2)\d|aoti_torch_|torch_")
_GPU_RUNTIME = re.compile(r"lib(cudart|amdhip64)\.so\.\d+")


def check_linking(subject: Subject) -> Iterator[Result]:
    if not subject.python:
        return
    if not subject.image.files.on_host(_GLIBC_LOADER):
        yield Note("linking", "", "the image's C library is not glibc")
        return
    yield from _Linker(subject, subject.python).results()


class _Linker:
    def __init__(self, subject: Subject, python: Python) -> None:
        self._subject, self._python = subject, python
        self._files, self._owner = subject.image.files, subject.packages.name_of
        self._libraries: dict[str, Path] = {}
        self._by_package: dict[str, list[str]] = defaultdict(list)
        for path in (path for site in self._sites() for path in self._files.below(site)):
            file = elf.LIBRARY_NAME.fullmatch(path) and self._files.on_host(path)
            if file and elf.is_library(file) and not re.search(r"[\s:]", path):
                self._libraries[path] = file
                self._by_package[self._package(path)].append(path)
        self._code = functools.cache(lambda each: Code(self._files, python, each))
        self._neighbours = functools.cache(self._find_neighbours)

    def results(self) -> Iterator[Result]:
        traces = self._settled_traces()
        extensions = {path for path in traces if self._is_extension(path)}
        runtimes = {
            name
            for path, found in traces.items()
            if self._package(path) == "torch"
            for name in found.loaded
            if _GPU_RUNTIME.fullmatch(name)
        }
        optional: dict[str, set[str]] = defaultdict(set)
        for path, found in traces.items():
            package = self._package(path)
            if driver := set(filter(NEEDS_DRIVER.match, found.missing)):
                yield Note("linking", package, f"what it uses of the driver's {some(driver)}")
            if absent := found.missing - driver:
                if path in extensions:
                    yield self._judge(path, absent, traces)
                else:
                    optional[package] |= absent
                continue
            yield from self._faults(path, found, path in extensions)
            others = set(filter(_GPU_RUNTIME.fullmatch, found.loaded)) - runtimes
            if runtimes and others and "libc10.so" in found.loaded:
                cause = f"it uses {some(others)}, and the image's torch uses {some(runtimes)}"
                yield Finding("one-stack", package, path, cause, _rebuild(package))
        for package, absent in optional.items():
            yield Note("linking", package, f"plug-ins that need {some(absent)}", optional=True)

    def _sites(self) -> list[str]:
        """Leaves out the standard library, whose extensions may lack their libraries by design."""
        return sorted({distribution.site for distribution in self._python.all})

    def _package(self, path: str) -> str:
        # conda's torch is split into packages that do not list each other's files.
        is_torch = any(path.startswith(f"{site}/torch/") for site in self._python.sites)
        return "torch" if is_torch else self._owner(path)

    def _is_extension(self, path: str) -> bool:
        """Any other library is either a dependency of an extension or an optional plug-in."""
        stem, dot, suffix = posixpath.basename(path).partition(".")
        if dot + suffix == ".so":
            return bool(elf.defined_in(self._libraries[path], [f"PyInit_{stem}"]))
        return dot + suffix in self._python.suffixes

    def _settled_traces(self) -> dict[str, Trace]:
        suffixes = tuple(suffix for suffix in self._python.suffixes if suffix != ".so")
        loads = {
            path: [path]
            for path in self._libraries
            if self._files.link_target(path) is None
            and (".cpython-" not in posixpath.basename(path) or path.endswith(suffixes))
        }
        traces: dict[str, Trace] = {}
        pending = list(loads)
        while pending:
            found = trace(self._subject.image, self._python.executable, [loads[p] for p in pending])
            traces |= dict(zip(pending, found, strict=True))
            more = {p: sorted(self._providers(p, traces[p]) - set(loads[p])) for p in pending}
            pending = [path for path in pending if more[path]]
            loads |= {path: more[path] + loads[path] for path in pending}
        return traces

    def _find_neighbours(self, package: str, everything: bool) -> list[str]:
        near = [*self._python.needed_by(package), *self._python.needed_by("torch")]
        names = [package, *(d.name for d in near), *(self._by_package if everything else ())]
        return [path for name in dict.fromkeys(names) for path in self._by_package.get(name, ())]

    def _providers(self, path: str, found: Trace) -> set[str]:
        package = self._package(path)
        if absent := {name for name in found.missing if not NEEDS_DRIVER.match(name)}:
            neighbours = self._neighbours(package, not self._is_extension(path))
            return set(
                {n: p for p in reversed(neighbours) if (n := Path(p).name) in absent}.values()
            )
        # A library that was loaded with RTLD_GLOBAL serves symbols to those after it.
        wanted = {
            u.name for u in found.undefined if not (u.version or _DRIVER_SYMBOL.match(u.name))
        }
        providers = set()
        for neighbour in self._neighbours(package, False) if wanted else ():
            if ".cpython-" not in neighbour and (
                served := elf.defined_in(self._libraries[neighbour], sorted(wanted)[:20])
            ):
                providers.add(neighbour)
                if not (wanted := wanted - served):
                    break
        return providers

    def _judge(self, path: str, absent: set[str], traces: dict[str, Trace]) -> Result:
        finding = self._lacking(path, absent)
        distribution = self._python.installed.get(finding.package)
        if not distribution or finding.check != "linking" or any(map(_GPU_RUNTIME.match, absent)):
            return finding
        code, folder = self._code(distribution), posixpath.dirname(path)
        working = (
            other
            for other, found in traces.items()
            if posixpath.dirname(other) == folder
            and not (found.missing or found.errors or found.undefined)
        )
        if any(_are_alternatives(code, path, other) for other in working):
            text = f"its back end {posixpath.basename(path)}, which needs {some(absent)}"
            return Note("linking", finding.package, text, optional=True)
        if code.is_only_tried(path):
            cause = f"{finding.cause}; {finding.package} goes on without this extension"
            return dataclasses.replace(finding, cause=cause, doubtful=True)
        return finding

    def _lacking(self, path: str, absent: set[str]) -> Finding:
        package, cause = (
            self._package(path),
            f"it needs {some(absent)}, which the loader cannot find",
        )
        if any(name.startswith(("libtorch", "libc10")) for name in absent):
            return Finding("one-stack", package, path, cause, _rebuild(package))
        elsewhere = [other for other in self._files.nodes if posixpath.basename(other) in absent]
        fix = "install the package with that library, or another build of this package."
        if elsewhere:
            fix = (
                f"put {posixpath.dirname(elsewhere[0])} on LD_LIBRARY_PATH, or run ldconfig on it."
            )
        return Finding("linking", package, path, cause, fix)

    def _faults(self, path: str, found: Trace, is_extension: bool) -> Iterator[Finding]:
        """A finding names the library at fault, so it appears once however many others load it."""
        fix = "upgrade the library that lacks the symbol, or build {} against the image's version."
        for library, error in found.errors:
            package = self._package(culprit := (library and self._files.resolve(library)) or path)
            yield Finding("linking", package, culprit, error, fix.format(package))
        undefined: dict[str, set[str]] = defaultdict(set)
        for symbol in () if found.errors else found.undefined:
            # A plug-in may take symbols from whatever loads it, unless it names their library.
            is_strict = is_extension or symbol.version or _TORCH_SYMBOL.match(symbol.name)
            if is_strict and not (found.missing and _DRIVER_SYMBOL.match(symbol.name)):
                name = symbol.name + f" (version {symbol.version})" * bool(symbol.version)
                undefined[self._files.resolve(symbol.library) or path].add(name)
        for library, names in undefined.items():
            package = self._package(library)
            if any(map(_TORCH_SYMBOL.match, names)):
                cause = f"it was built against another torch: this one lacks {some(names)}"
                yield Finding("one-stack", package, library, cause, _rebuild(package))
            else:
                cause = f"no library defines {some(names)}"
                yield Finding("linking", package, library, cause, fix.format(package))


def _are_alternatives(code: Code, extension: str, other: str) -> bool:
    """Whether the package chooses between them, as in `from . import tbbpool as lib`."""
    imports = list(code.importers(extension))
    names = {(path, name) for path, _, name in imports}
    return any((path, name) in names for path, _, name in code.importers(other)) and all(
        place.caught.strip() or place.reach < Reach.CERTAIN for _, place, _ in imports
    )


def _rebuild(package: str) -> str:
    return f"build {package} against the image's torch, or install a release made for that torch."

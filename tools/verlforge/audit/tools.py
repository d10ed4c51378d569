"""Checks the programs that packages run, and the compilers of those that compile at run time."""

import posixpath
import stat
from collections import defaultdict
from collections.abc import Iterator

from packaging.utils import canonicalize_name

from verlforge.audit.call_sites import Reach
from verlforge.audit.finding import Finding, Note, Result, some
from verlforge.audit.program_uses import Use, uses_in
from verlforge.audit.python import Distribution, Python
from verlforge.audit.reach import Code, in_use
from verlforge.audit.run_time import ask, how_to_install_program
from verlforge.audit.subject import Subject

# These compile their kernels at the first use, unless the second package has them all.
_COMPILE_AT_RUN_TIME = {
    "amd-aiter": (("ninja", "hipcc"), ""),
    "flashinfer-python": (("ninja", "c++", "nvcc"), "flashinfer-jit-cache"),
}
_RUN_TRITON = frozenset({"megatron-core", "sglang", "unsloth", "verl", "vllm"})
_TOOLKITS = {
    "nvcc": (("CUDA_HOME", "CUDA_PATH"), "/usr/local/cuda"),
    "hipcc": (("ROCM_HOME", "ROCM_PATH"), "/opt/rocm"),
}


def check_tools(subject: Subject) -> Iterator[Result]:
    if python := subject.python:
        yield from _Tools(subject, python).results()


class _Tools:
    def __init__(self, subject: Subject, python: Python) -> None:
        self._subject, self._python = subject, python
        self._files, self._env = subject.image.files, subject.image.env
        self._chosen = subject.chosen

    def results(self) -> Iterator[Result]:
        runs_triton, needs_ninja = False, []
        for distribution in in_use(self._python, self._chosen):
            code = Code(self._files, self._python, distribution)
            is_chosen = distribution in self._chosen
            uses = list(uses_in(code, only_build_tools=not is_chosen))
            yield from self._check_makefiles([use for use in uses if use.in_own_folder])
            uses = [use for use in uses if not use.in_own_folder]
            if distribution.name in _COMPILE_AT_RUN_TIME:
                yield from self._check_compilers(distribution)
                uses = [use for use in uses if use.choices != ("ninja",)]
            yield from self._check_programs(code, uses, is_chosen)
            needs_ninja += [use for use in uses if use.choices == ("ninja",)]
            runs_triton |= is_chosen and code.is_small and bool(code.mentioning("@triton.jit"))
        yield from self._check_ninja(bool(needs_ninja))
        yield from self._check_triton(runs_triton)

    def _is_program(self, path: str) -> bool:
        node = self._files.nodes.get(self._files.resolve(path) or "")
        return bool(node and stat.S_ISREG(node.mode) and node.mode & 0o111)

    def _which(self, program: str) -> str:
        """Looks where the packages that run this program look."""
        program = self._env.get("CXX", program).partition(" ")[0] if program == "c++" else program
        folders = self._env["PATH"].split(":")
        if program in _TOOLKITS:
            variables, usual = _TOOLKITS[program]
            folders += [f"{self._env.get(name, usual)}/bin" for name in variables]
        paths = [program] if "/" in program else [f"{folder}/{program}" for folder in folders]
        return next(filter(self._is_program, paths), "")

    def _off_the_path(self, program: str) -> str:
        """Returns the copy that a distribution has installed."""
        paths = (path for each in self._python.installed.values() for path in each.files)
        copies = (path for path in paths if path.endswith(f"/bin/{program}"))
        return min(filter(self._is_program, copies), key=len, default="")

    def _missing(self, package: str, file: str, why: str, program: str, is_firm: bool) -> Finding:
        if copy := self._off_the_path(program):
            cause = f"{why} {program}, which is installed as {copy} but is not on the PATH"
            fix = f"add {posixpath.dirname(copy)} to the image's PATH."
        else:
            cause = f"{why} {program}, which is not on the PATH"
            fix = how_to_install_program(program)
        return Finding("tools", package, file, cause, fix, doubtful=not is_firm)

    def _check_programs(self, code: Code, uses: list[Use], is_chosen: bool) -> Iterator[Result]:
        package, optional = code.distribution.name, set()
        absent: dict[str, list[Use]] = defaultdict(list)
        for use in (use for use in uses if not any(map(self._which, use.choices))):
            absent[use.choices[0]].append(use)
        for program, found in absent.items():
            reach, use = self._worst(code, program, found)
            if reach:
                why = f"line {use.line} needs"
                yield self._missing(package, use.path, why, program, reach == Reach.CERTAIN)
            elif is_chosen and not code.is_small:
                optional.add(program)
        if optional:
            yield Note("tools", package, f"features that run {some(optional)}", optional=True)

    def _worst(self, code: Code, program: str, uses: list[Use]) -> tuple[Reach, Use]:
        owner = self._subject.packages.name_of(self._off_the_path(program))
        # Whoever installed the program meant it to be used.
        if owner in _requires(self._python, code.distribution) or (
            program == "ninja" and owner in {each.name for each in self._chosen}
        ):
            return Reach.CERTAIN, uses[0]
        central = [use for use in uses if code.is_small or code.is_in_front(use.path, use.place)]
        graded = ((code.reach(use.path, use.place), use) for use in central)
        reach, use = max(graded, key=lambda pair: pair[0], default=(Reach.GUARDED, uses[0]))
        doubts = [
            code.distribution not in self._chosen,
            any(each.name == program and each.marker for each in code.distribution.requires),
            reach < Reach.CERTAIN and not code.is_small,
        ]
        return Reach(max(reach - sum(doubts), 0)), use

    def _check_compilers(self, distribution: Distribution) -> Iterator[Finding]:
        programs, prebuilt = _COMPILE_AT_RUN_TIME[distribution.name]
        for program in (program for program in programs if not self._which(program)):
            is_firm = prebuilt not in self._python.installed or bool(self._off_the_path(program))
            why = "it compiles kernels at run time with"
            yield self._missing(distribution.name, distribution.info, why, program, is_firm)

    def _check_ninja(self, is_needed: bool) -> Iterator[Finding]:
        is_needed = is_needed or not _COMPILE_AT_RUN_TIME.keys().isdisjoint(self._python.installed)
        ninja = self._which("ninja") if is_needed else ""
        if ninja and (error := self._ask("run", ninja, "--version")):
            cause = f"packages compile with it at run time, and it does not start: {error}"
            fix = "reinstall ninja with the image's Python, or install Debian's ninja-build."
            yield Finding("tools", self._subject.packages.name_of(ninja), ninja, cause, fix)

    def _ask(self, *question: str) -> str:
        return ask(self._subject.image, self._python, [question])[question]

    def _check_makefiles(self, uses: list[Use]) -> Iterator[Finding]:
        """Megatron builds a helper beside its sources. With -q, make only says if it would."""
        for use in uses:
            package, folder = use.code.distribution.name, posixpath.dirname(use.path)
            start = f"line {use.line} runs `make` in {folder}"
            is_built = any(path.endswith(".so") for path in self._files.children(folder))
            if not any(self._files.on_host(f"{folder}/{m}") for m in ("Makefile", "makefile")):
                has = "though its helper is prebuilt" if is_built else "and no prebuilt helper"
                cause = f"{start}, which has no Makefile, {has}"
                fix = "add a Makefile there whose first rule is empty, such as `all:`."
                fix = fix if is_built else f"install a wheel of {package} that has the helper."
                yield Finding("tools", package, use.path, cause, fix, doubtful=is_built)
            elif not self._which("make"):
                yield self._missing(package, use.path, f"line {use.line} needs", "make", True)
            elif error := self._ask("run", "make", "-q", "-C", folder):
                cause = f"{start}, which has work to do there and cannot on a read-only root"
                cause = cause if error.endswith("status 1") else f"{start}, which fails: {error}"
                fix = f"run `make -C {folder}` while you build the image, with its sources there."
                yield Finding("tools", package, use.path, cause, fix)

    def _check_triton(self, has_kernels: bool) -> Iterator[Finding]:
        """Triton compiles a launcher in C for each kernel."""
        python = self._python
        marks = ((d, f"{d.site}/triton/__init__.py") for d in python.installed.values())
        if not (triton := next((d for d, mark in marks if mark in d.files), None)):
            return
        names = [self._env["CC"]] if self._env.get("CC") else ["gcc", "clang"]
        if not (compiler := next(filter(None, map(self._which, names)), "")):
            problem = f"the PATH has no {' or '.join(names)}"
            fix = "install Debian's gcc and libc6-dev, or set CC to a C compiler in the image."
        elif error := self._ask("build_extension", compiler):
            problem = f"{compiler} cannot build one: {error}"
            headers = f"python{python.markers['python_version']}-dev"
            fix = f"install Debian's {headers if 'Python.h:' in error else 'gcc and libc6-dev'}."
        else:
            return
        # torch brings Triton to many images that never compile a kernel.
        others = (each for each in python.installed.values() if each.name != "torch")
        is_used = any(
            each.name in _RUN_TRITON or triton.name in _requires(python, each) for each in others
        )
        is_firm = is_used or has_kernels or triton in self._chosen
        cause = f"it compiles a Python extension for each kernel at run time, and {problem}"
        yield Finding(
            "tools", triton.name, f"{triton.site}/triton", cause, fix, doubtful=not is_firm
        )


def _requires(python: Python, distribution: Distribution) -> set[str]:
    markers = {**python.markers, "extra": ""}
    applying = (r for r in distribution.requires if not r.marker or r.marker.evaluate(markers))
    return {canonicalize_name(requirement.name) for requirement in applying}

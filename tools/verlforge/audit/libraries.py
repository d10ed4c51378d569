"""Checks the libraries that are opened by name at run time, which the loader does not list."""

import ast
import mmap
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from verlforge.audit.call_sites import Place, Reach
from verlforge.audit.finding import Finding, Note, Result, some
from verlforge.audit.literals import Literal, Literals
from verlforge.audit.python import NEEDS_DRIVER, Python
from verlforge.audit.reach import Code, in_use
from verlforge.audit.run_time import Question, ask, how_to_install_library
from verlforge.audit.subject import Subject

_WORDS = ("CDLL", "LoadLibrary", "dlopen(", "find_library")
_OPENS = re.compile(r"(.*\.)?(CDLL|(cdll|pydll)\.LoadLibrary|dlopen)")
_CATCHES = re.compile(r"(OS|IO|Environment|Import|Attribute)Error|\b(Base)?Exception\b")
_LINUX_NAME = re.compile(r"[\w+./-]+\.so(\.\d+)*")
# The C library, and what find_library is asked for on macOS and Windows.
_NEVER_INSTALLED = re.compile(
    r"(lib)?(c|m|dl|rt|pthread|objc|proc|System|ucrtbase|ntdll|msvc\w+|\w+32)"
    r"|[A-Z][a-z]+([A-Z][a-z]+)+|Cocoa|Carbon|Foundation|Quartz|Security|IOKit|.*\.(dll|dylib)"
)
# Packages open these only on that vendor's GPUs, and often after loading them by their paths.
_FOR_A_GPU = re.compile(
    r"(lib)?(cu(da|blas|dnn|fft|file|pti|rand|solver|sparse|tensor)|nv|nccl|gdrapi"
    r"|amd|hip|hsa|roc[^k]|rccl|ze_|ascend|hccl|musa|mtml|cnrt|tpu)"
)
_COLLECTIVES = re.compile(r"lib(nccl|rccl|nvshmem_transport_ib\w+)\.so[\d.]*")
_VERBS, _MELLANOX = "libibverbs.so.1", "libmlx5.so.1"
_FOR_CLUSTERS = frozenset(
    {"deep-ep", "deepspeed", "horovod", "megatron-core", "sglang", "tensorrt-llm", "verl", "vllm"}
)


@dataclass(frozen=True)
class _Open:
    code: Code
    path: str
    line: int
    place: Place
    choices: list[Literal]
    """One of these must be there."""


def check_libraries(subject: Subject) -> Iterator[Result]:
    if not (python := subject.python):
        return
    codes = (Code(subject.image.files, python, each) for each in in_use(python, subject.chosen))
    opens = [each for code in codes for each in _opens(code)]
    questions = [_question(choice) for each in opens for choice in each.choices]
    questions += [("open_library", _VERBS), ("open_library", _MELLANOX)]
    errors = ask(subject.image, python, questions)
    failing: dict[tuple[str, str], list[_Open]] = defaultdict(list)
    for each in opens:
        answers = [errors[_question(choice)] for choice in each.choices]
        if all(answers) and not any(map(NEEDS_DRIVER.search, answers)):
            failing[each.code.distribution.name, each.choices[0].text].append(each)
    for found in failing.values():
        yield from _judge(subject, found, errors[_question(found[0].choices[0])])
    yield from _check_rdma(subject, python, errors)


def _question(name: Literal) -> Question:
    return ("find_library" if name.is_searched else "open_library", name.text)


def _opens(code: Code) -> Iterator[_Open]:
    for path in code.mentioning(*_WORDS):
        module = code.module(path)
        literals = Literals(module)
        calls = [(c, place) for c, place in module.calls if _OPENS.fullmatch(module.name_of(c))]
        given = [(c.args[0], p) for c, p in calls if c.args and "NOLOAD" not in ast.unparse(c)]
        for value, place in given + module.demands:
            names = literals.of(value, place) if _is_exposed(value, place) else set()
            is_wanted = (value, place) in given or any(name.is_searched for name in names)
            if is_wanted and (choices := _linux_names(names)):
                yield _Open(code, path, value.lineno, place, choices)


def _is_exposed(value: ast.expr, place: Place) -> bool:
    """`if path: CDLL(path)` is a guard too."""
    name = value.id if isinstance(value, ast.Name) else ast.unparse(value)
    is_tested = any(re.search(rf"\b{re.escape(name)}\b", ast.unparse(t)) for t in place.tests)
    return bool(place.reach) and not is_tested and not _CATCHES.search(place.caught)


def _linux_names(names: set[Literal]) -> list[Literal]:
    """Gives none if one of the choices is computed, since that may be the one that works."""
    if any("?" in name.text for name in names):
        return []
    return sorted(
        name
        for name in names
        if (name.is_searched and name.text and not _NEVER_INSTALLED.fullmatch(name.text))
        or (not name.is_searched and _LINUX_NAME.fullmatch(name.text))
    )


def _judge(subject: Subject, opens: list[_Open], error: str) -> Iterator[Result]:
    code, choice = opens[0].code, opens[0].choices[0]
    package, file = code.distribution.name, posixpath.basename(choice.text)
    shown = f"lib{file}" if choice.is_searched else choice.text
    if NEEDS_DRIVER.match(f"{posixpath.basename(shown)}.so"):
        return
    reach, worst = max(((code.reach(o.path, o.place), o) for o in opens), key=lambda pair: pair[0])
    if not reach:
        return
    is_central = code.is_small or code.is_in_front(worst.path, worst.place)
    is_firm = reach == Reach.CERTAIN and is_central
    if _FOR_A_GPU.match(file):
        is_firm, matters = False, is_firm and subject.vendor in ("cuda", "rocm")
    else:
        matters = reach == Reach.CERTAIN or (is_central and code.distribution in subject.chosen)
    if not matters:
        yield Note("libraries", package, f"features that need {shown}", optional=True)
        return
    fix, name = how_to_install_library(file), re.escape(file)
    pattern = re.compile(rf"lib{name}\.so[\d.]*" if choice.is_searched else name)
    copies = (p for p in subject.image.files.nodes if pattern.fullmatch(p.rpartition("/")[2]))
    if lacking := re.match(rf"(?!{re.escape(choice.text)}:)(\S+): cannot open", error):
        fix = how_to_install_library(lacking[1])
    elif copy := next(copies, ""):
        fix = f"add {posixpath.dirname(copy)} to /etc/ld.so.conf.d, and run ldconfig."
        # Once a package has loaded its own copy by its path, the name is enough.
        owner = subject.packages.of(copy)
        is_firm = is_firm and not (owner and owner.kind == "python")
    cause = f"line {worst.line} opens {shown}, which fails: {error}"
    yield Finding("libraries", package, worst.path, cause, fix, doubtful=not is_firm)


def _check_rdma(subject: Subject, python: Python, errors: dict[Question, str]) -> Iterator[Finding]:
    """Without RDMA nothing fails, but a job on several machines runs many times slower."""
    missing = [name for name in (_VERBS, _MELLANOX) if errors["open_library", name]]
    if not missing or subject.image.env.get("NCCL_IB_DISABLE") == "1":
        return
    users: dict[str, list[str]] = defaultdict(list)
    for path, node in subject.image.files.regular():
        if _COLLECTIVES.fullmatch(path.rpartition("/")[2]) and node.size:
            with open(node.tree + path, "rb") as file:
                data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            with data:
                if data.find(b"libibverbs.so") >= 0:
                    users[subject.packages.name_of(path)].append(path)
    asked_for = {each.name for each in subject.chosen} | (_FOR_CLUSTERS & python.installed.keys())
    for package, paths in users.items():
        cause = (
            f"it opens {_VERBS} by name, and the image lacks {some(missing)}, so traffic between "
            "machines cannot use InfiniBand or RoCE"
        )
        fix = "install Debian's ibverbs-providers. If no machine has RDMA, set NCCL_IB_DISABLE=1."
        # torch brings NCCL to many images that run on one machine.
        is_firm = _VERBS in missing and asked_for & {package, *_FOR_CLUSTERS}
        yield Finding("libraries", package, min(paths), cause, fix, doubtful=not is_firm)

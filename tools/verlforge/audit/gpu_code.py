"""Checks that every declared GPU has its code, in libraries and in folders of kernels."""

import re
from collections import defaultdict
from collections.abc import Iterator

from verlforge.audit import elf
from verlforge.audit.device_code import UnreadableCodeError, runs_on, targets_in
from verlforge.audit.finding import Finding, Note, Result
from verlforge.audit.subject import Subject

_KERNEL_FILE = re.compile(r".*\.(aks2|co|cubin|dat|fatbin|hsaco|kdb|ptx|so)(\.(gz|zlib|zst))?")
_NAMED_FOR = {
    "rocm": re.compile(r"gfx\d+(?:-\d)?-generic|gfx(?:1\d{3}|9\d[\da-f])"),
    "cuda": re.compile(r"(?<![a-z])sm_?(?:1\d\d|[5-9]\d)(?:[af](?![a-z]))?", re.IGNORECASE),
}


def check_gpu_code(subject: Subject) -> Iterator[Result]:
    if subject.vendor not in _NAMED_FOR:
        return
    if not subject.architectures:
        yield Note("gpu-code", "", "GPU code, because no architecture is declared")
        return
    yield Note("gpu-code", "", "that the kernels run and are right, which takes a GPU")
    yield from _check_libraries(subject)
    yield from _check_kernel_folders(subject)


def _unserved(subject: Subject, targets: set[str]) -> str:
    wanted = subject.architectures
    return ", ".join(gpu for gpu in wanted if not any(runs_on(code, gpu) for code in targets))


def _check_libraries(subject: Subject) -> Iterator[Result]:
    files = subject.image.files
    for path, _ in files.regular():
        file = elf.LIBRARY_NAME.fullmatch(path) and files.on_host(path)
        # A library whose name includes a GPU is checked with the rest of its folder instead.
        if not file or _NAMED_FOR[subject.vendor].search(path) or not elf.is_library(file):
            continue
        package = subject.packages.name_of(path)
        try:
            targets = targets_in(file, subject.vendor)
        except UnreadableCodeError as error:
            yield Note("gpu-code", package, f"{path}, whose device code is unreadable: {error}")
            continue
        if targets and (unserved := _unserved(subject, targets)):
            yield Finding(
                "gpu-code",
                package,
                path,
                f"it has no code for {unserved}, only for {', '.join(sorted(targets))}",
                f"compile it for {unserved}, or install a build that supports it.",
            )


def _check_kernel_folders(subject: Subject) -> Iterator[Finding]:
    """A package's records still list pruned files, so an emptied folder is noticed too."""
    files, pattern = subject.image.files, _NAMED_FOR[subject.vendor]
    paths = {path: package.name for package in subject.packages.all for path in package.files}
    shipped: dict[str, set[str]] = defaultdict(set)
    present: dict[str, set[str]] = defaultdict(set)
    owners: dict[str, str] = {}
    for path in paths.keys() | files.nodes.keys():
        if _KERNEL_FILE.fullmatch(path) and (named := pattern.search(path)):
            folder = path[: named.start()].rpartition("/")[0]
            targets = {re.sub("^sm_?", "sm_", name.lower()) for name in pattern.findall(path)}
            shipped[folder] |= targets
            present[folder] |= targets if files.resolve(path) else set()
            owners[folder] = max(owners.get(folder, ""), subject.packages.name_of(path))
    for folder, targets in shipped.items():
        if not (unserved := _unserved(subject, present[folder])):
            continue
        if _unserved(subject, targets) == unserved:
            cause = f"it has no kernels for {unserved}; it came with {', '.join(sorted(targets))}"
            fix = f"install a build that was made for {unserved}."
        else:
            cause, fix = f"its kernels for {unserved} were deleted", "do not prune them."
        yield Finding("gpu-code", owners[folder], folder, cause, fix)

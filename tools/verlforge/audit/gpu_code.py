"""Checks that every declared GPU has its code, in libraries and in folders of kernels."""

import dataclasses
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from verlforge.audit import elf, kpack
from verlforge.audit.amd_targets import ids_in, processor
from verlforge.audit.device_code import (
    UnreadableCodeError,
    code_object_targets,
    runs_on,
    targets_in,
)
from verlforge.audit.finding import Finding, Note, Result, some
from verlforge.audit.subject import Subject

_KERNEL_FILE = re.compile(
    r".*\.(aks2|co|cubin|dat|fatbin|hsaco|kdb|kpack|ptx|so)(\.(gz|zlib|zst))?"
)
_NAMED_FOR = {
    "rocm": re.compile(r"gfx\d+(?:-\d)?-generic|gfx(?:1\d{3}|9\d[\da-f])"),
    "cuda": re.compile(r"(?<![a-z])sm_?(?:1\d\d|[5-9]\d)(?:[af](?![a-z]))?", re.IGNORECASE),
}
_CODE_OBJECTS = ("co", "hsaco", "kpack")


def check_gpu_code(subject: Subject) -> Iterator[Result]:
    if subject.vendor not in _NAMED_FOR:
        return
    if not subject.architectures:
        yield Note("gpu-code", "", "GPU code, because no architecture is declared")
        return
    yield Note("gpu-code", "", "that the kernels run and are right, which takes a GPU")
    archives = kpack.Archives(subject.image)
    yield from _check_libraries(subject, archives)
    alike: dict[Finding, list[str]] = defaultdict(list)
    for path, folder in _kernel_folders(subject, archives.used).items():
        for finding in _check_folder(subject, path, folder):
            # aiter has a hundred such folders side by side, and one warning serves them all.
            parent = posixpath.dirname(path) if finding.doubtful else path
            alike[dataclasses.replace(finding, file=parent)].append(path)
    for finding, paths in alike.items():
        yield finding if paths[1:] else dataclasses.replace(finding, file=paths[0])


def _unserved(subject: Subject, targets: Iterable[str]) -> str:
    xnack, codes = subject.image.env.get("HSA_XNACK") == "1", set(targets)
    wanted = subject.architectures
    return ", ".join(gpu for gpu in wanted if not any(runs_on(code, gpu, xnack) for code in codes))


def _features_hint(subject: Subject, targets: set[str]) -> str:
    """Explains why code that names the right processor does not run."""
    if _unserved(subject, targets) == _unserved(subject, map(processor, targets)):
        return ""
    return (
        " Code for xnack+ runs only with HSA_XNACK=1, for xnack- only without it, and for sramecc-"
        " only on a GPU without ECC. Code that names no feature runs in every case."
    )


def _check_libraries(subject: Subject, archives: kpack.Archives) -> Iterator[Result]:
    files = subject.image.files
    for path, _ in files.regular():
        file = elf.LIBRARY_NAME.fullmatch(path) and files.on_host(path)
        if not file or not elf.is_library(file):
            continue
        package = subject.packages.name_of(path)
        try:
            if subject.vendor == "rocm" and (section := elf.content(file, kpack.SECTION)):
                yield from _check_split(subject, path, archives.of(path, section))
                continue
            # A library whose name includes a GPU is checked with the rest of its folder instead.
            is_named = _NAMED_FOR[subject.vendor].search(path)
            targets = set() if is_named else targets_in(file, subject.vendor)
        except UnreadableCodeError as error:
            yield Note("gpu-code", package, f"{path}, whose device code is unreadable: {error}")
            continue
        if targets and (unserved := _unserved(subject, targets)):
            cause = f"it has no code for {unserved}, only for {', '.join(sorted(targets))}"
            fix = f"compile it for {unserved}, or install a build that supports it."
            yield Finding("gpu-code", package, path, cause, fix + _features_hint(subject, targets))


def _check_split(subject: Subject, path: str, split: kpack.Split) -> Iterator[Finding]:
    if not (unserved := _unserved(subject, split.targets)):
        return
    others = f", only for {', '.join(sorted(split.targets))}" * bool(split.targets)
    cause = f"it has no code for {unserved} in its kpack archives ({some(split.paths)}){others}"
    cause += f"; {some(split.damaged)} is damaged" * bool(split.damaged)
    fix = (
        f"install the device package of the same release for {unserved}, and keep its .kpack "
        "folder. Those of AMD's wheels are rocm-sdk-device-GPU and amd-torch-device-GPU."
    )
    fix += _features_hint(subject, split.targets)
    yield Finding("gpu-code", subject.packages.name_of(path), path, cause, fix)


@dataclass
class _Folder:
    owner: str = ""
    is_named: bool = False
    """Whether its files are named after GPUs."""
    shipped: set[str] = field(default_factory=set)
    present: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The targets of the files that are still there, by their extension."""


def _kernel_folders(subject: Subject, checked: set[str]) -> dict[str, _Folder]:
    """A package's records still list pruned files, so an emptied folder is noticed too."""
    files, pattern = subject.image.files, _NAMED_FOR[subject.vendor]
    paths = {path for package in subject.packages.all for path in package.files}
    named: dict[str, _Folder] = defaultdict(lambda: _Folder(is_named=True))
    unnamed: dict[str, _Folder] = defaultdict(_Folder)
    for path in paths | files.nodes.keys():
        if not (kind := _KERNEL_FILE.fullmatch(path)):
            continue
        real, name = files.resolve(path), pattern.search(path)
        # The libraries answer for the archives that they use, and for those that are gone.
        if kind[1] == "kpack" and (real in checked or (checked and not real)):
            continue
        if subject.vendor == "cuda":
            targets = {re.sub("^sm_?", "sm_", each.lower()) for each in pattern.findall(path)}
        else:
            targets = _amd_targets(subject, path, kind[1], ids_in(path) if name else set())
        if not targets:
            continue
        if name:
            folder = named[path[: name.start()].rpartition("/")[0]]
        else:
            folder = unnamed[posixpath.dirname(path)]
        folder.shipped |= targets
        folder.present[kind[1]] |= targets if real else set()
        folder.owner = max(folder.owner, subject.packages.name_of(path))
    return unnamed | named


def _amd_targets(subject: Subject, path: str, kind: str, in_name: set[str]) -> set[str]:
    """The code says what it is for. The name stands in for code that is absent or unreadable."""
    if kind not in _CODE_OBJECTS or not (file := subject.image.files.on_host(path)):
        return in_name
    try:
        if kind == "kpack":
            return set().union(*kpack.read_archive(file).values()) or in_name
        in_code = code_object_targets(file)
    except UnreadableCodeError:
        return in_name
    # A library picks a file by its name, so a name that is more specific than the code holds.
    is_narrower = any(":" in name and processor(name) in in_code for name in in_name)
    return in_name if is_narrower or not in_code else in_code


def _check_folder(subject: Subject, path: str, folder: _Folder) -> Iterator[Finding]:
    present = set().union(*folder.present.values())
    # A table such as TensileLibrary_gfx942.dat does not make up for code with the wrong features.
    kinds = (folder.present[kind] for kind in _CODE_OBJECTS if kind in folder.present)
    present = next((targets for targets in kinds if _features_hint(subject, targets)), present)
    if not (unserved := _unserved(subject, present)):
        return
    hint = _features_hint(subject, present)
    if hint or _unserved(subject, folder.shipped) == unserved:
        had = ", ".join(sorted(present if hint else folder.shipped))
        cause = f"it has no kernels for {unserved}; it came with {had}"
        fix = f"install a build that was made for {unserved}.{hint}"
    else:
        cause, fix = f"its kernels for {unserved} were deleted", "do not prune them."
    # A loose code object may be a sample, or a shortcut for one GPU.
    is_firm = folder.is_named or hint or "kpack" in folder.present
    yield Finding("gpu-code", folder.owner, path, cause, fix, doubtful=not is_firm)

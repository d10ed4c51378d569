"""Checks that the Python packages belong together."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from verlforge.audit.files import Files
from verlforge.audit.finding import Finding, Note, Result, some
from verlforge.audit.python import Distribution, Python
from verlforge.audit.subject import Subject
from verlforge.core.files import sha256_of

_ATTENTION = "transformer_engine/pytorch/attention"
_ATTENTION_FILES = (f"{_ATTENTION}/dot_product_attention/utils.py", f"{_ATTENTION}.py")
_LIMIT = r"(?m)^\s*(?:_flash_attn_)?{} = \w+\(\"([\w.]+)\"\)"


def check_one_stack(subject: Subject) -> Iterator[Result]:
    yield from _check_nvshmem(subject)
    if python := subject.python:
        yield from _check_torch(subject, python)
        yield from _check_duplicates(python)
        yield from _check_shared_files(python)
        yield from _check_requirements(subject, python)
        yield from _check_attention_range(subject, python)


def torch_vendor(files: Files, python: Python | None) -> str:
    """Returns the vendor that torch was built for, or an empty string without torch."""
    if not (python and (torch := python.installed.get("torch"))):
        return ""
    text = files.text(f"{torch.site}/torch/version.py")
    built = (
        v
        for name, v in (("hip", "rocm"), ("cuda", "cuda"))
        if re.search(rf"(?m)^{name}\b.*= ['\"]", text)
    )
    return next(built, "cpu")


def _check_torch(subject: Subject, python: Python) -> Iterator[Finding]:
    if not (torch := python.installed.get("torch")):
        return
    if subject.vendor != (vendor := torch_vendor(subject.image.files, python)):
        yield Finding(
            "one-stack",
            "torch",
            f"{torch.site}/torch/version.py",
            f"torch {torch.version} is built for {vendor}, and the image is for {subject.vendor}",
            "pin the vendor's torch, so that no later install replaces it.",
        )
    for other in python.installed.values():
        made_for = re.search(r"\+.*(?:torch|pt)(\d)\.?(\d+)", other.version)
        if made_for and not torch.version.startswith(f"{made_for[1]}.{made_for[2]}."):
            cause = f"{other.version} was built for another torch than {torch.version}"
            fix = f"install the build of {other.name} for torch {torch.version}."
            yield Finding("one-stack", other.name, other.info, cause, fix)


def _check_duplicates(python: Python) -> Iterator[Finding]:
    """A copy in an earlier folder of sys.path is a deliberate override, except for triton."""
    groups: dict[tuple[str, str], list[Distribution]] = defaultdict(list)
    for each in python.all:
        is_triton = f"{each.site}/triton/__init__.py" in each.files
        groups[("triton", "") if is_triton else (each.name, each.site)].append(each)
    for (name, _), found in groups.items():
        if len({(each.name, each.version) for each in found}) > 1:
            versions = ", ".join(f"{each.name} {each.version}" for each in found)
            cause = f"{name} is installed more than once: {versions}"
            yield Finding("one-stack", name, found[0].info, cause, "keep only one of them.")


def _check_nvshmem(subject: Subject) -> Iterator[Finding]:
    copies = {
        sha256_of(file): path
        for path, _ in subject.image.files.regular()
        if re.search(r"/libnvshmem_host\.so[\d.]*$", path)
        and (file := subject.image.files.on_host(path))
    }
    if len(copies) > 1:
        first, *others = sorted(copies.values())
        yield Finding(
            "one-stack",
            subject.packages.name_of(first),
            first,
            f"there is a different NVSHMEM at {some(others)}, and only one can be loaded",
            "keep only the NVSHMEM that torch and DeepEP were built with.",
        )


def _check_shared_files(python: Python) -> Iterator[Finding]:
    claims: dict[str, list[Distribution]] = defaultdict(list)
    for each in python.all:
        for path in (path for path, digest in each.files.items() if digest):
            claims[path].append(each)
    disputed: dict[tuple[str, str], list[str]] = defaultdict(list)
    for path, owners in claims.items():
        for one, other in combinations(owners, 2):
            if one.name != other.name and one.files[path] != other.files[path]:
                disputed[one.name, other.name].append(path)
    for (name, rival), paths in disputed.items():
        if paths := [path for path in paths if not path.endswith(".pyc")]:
            more = f" and {len(paths) - 1} more" * (len(paths) > 1)
            cause = f"{rival} owns this file{more} too, with other content"
            yield Finding("one-stack", name, min(paths), cause, "keep one of the two packages.")


def _check_requirements(subject: Subject, python: Python) -> Iterator[Finding]:
    # A deb's dependencies are left to dpkg.
    owners = {each: subject.packages.of(each.info) for each in python.installed.values()}
    for each, owner in owners.items():
        if not owner or owner.kind != "deb":
            for cause, name in _unmet(python, each, "", set()):
                fix = f"install a matching version of {name}, or another version of {each.name}."
                yield Finding("one-stack", each.name, each.info, f"it requires {cause}", fix)


def _unmet(
    python: Python, distribution: Distribution, extra: str, seen: set[tuple[str, str]]
) -> Iterator[tuple[str, str]]:
    """Gives the cause and the name of each unmet requirement that `extra` adds."""

    def applies(requirement: Requirement, extra: str) -> bool:
        marker = requirement.marker
        return not marker or marker.evaluate({**python.markers, "extra": extra})

    for requirement in distribution.requires:
        if not applies(requirement, extra) or (extra and applies(requirement, "")):
            continue
        found = python.installed.get(name := canonicalize_name(requirement.name))
        if not (found and _satisfies(found.version, str(requirement.specifier))):
            state = f"the image has {found.version}" if found else "it is not installed"
            yield f"{name}{requirement.specifier}, and {state}", name
            continue
        for wanted in sorted(e for e in requirement.extras if (name, e) not in seen):
            seen.add((name, wanted))
            for cause, lacking in _unmet(python, found, wanted, seen):
                yield f"{name}[{wanted}], which requires {cause}", lacking


def _satisfies(version: str, specifier: str) -> bool:
    try:
        return not specifier or SpecifierSet(specifier).contains(Version(version), prereleases=True)
    except InvalidVersion:
        return False


def _check_attention_range(subject: Subject, python: Python) -> Iterator[Result]:
    attention, engine = (python.installed.get(n) for n in ("flash-attn", "transformer-engine"))
    if not (attention and engine):
        return
    for path in (f"{engine.site}/{name}" for name in _ATTENTION_FILES):
        text = subject.image.files.text(path)
        lowest = re.search(_LIMIT.format("version_required"), text)
        highest = re.search(_LIMIT.format("max_version"), text)
        if lowest and highest:
            if not _satisfies(attention.version, f">={lowest[1]},<={highest[1]}"):
                yield Finding(
                    "one-stack",
                    engine.name,
                    path,
                    f"it uses flash-attn {lowest[1]} to {highest[1]}, so not the image's "
                    f"{attention.version}",
                    "pin flash-attn inside that range, or edit the limit once you have tested it.",
                )
            return
    yield Note("one-stack", engine.name, "which flash-attn it accepts, as no limit was found")

"""Decides what a stack must say and its source does not: the vendor, the suite and the Python."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from verlforge.config.architectures import EXAMPLES, parse_architectures, vendor_of
from verlforge.config.stack import DEFAULT_PYTHON
from verlforge.importing.draft import Draft, Kind
from verlforge.importing.system import PYTHONS, RELEASES, apt_settings

_VENDOR_CLUES = {
    "rocm": r"rocm|\bamdgpu\b",
    "cuda": r"(?<![a-z])cuda|nvidia|nvcr\.io|\bcu1[1-3]\d?\b",
    "cpu": r"/whl/cpu\b|\+cpu\b",
}
_BRING_CUDA = ("torch", "vllm", "sglang", "flash-attn")
_ARCHITECTURE_VARIABLE = r"(PYTORCH_ROCM_ARCH|GPU_ARCHS?|AMDGPU_TARGETS|(TORCH_)?CUDA_ARCH_LIST)"


@dataclass(frozen=True)
class Choices:
    """What the user said on the command line. An empty value is left to the import."""

    vendor: str = ""
    architectures: Sequence[str] = ()
    suite: str = ""
    python: str = ""
    base_python: str = ""


def choose_vendor(draft: Draft, choices: Choices, env: Mapping[str, str], origin: str) -> None:
    clues = [*draft.clues, *draft.keys.get("debs", []), *map(str, draft.wheels.values())]
    names = {re.split(r"[^\w-]", clue)[0] for clue in clues}
    clues += map(vendor_of, _architectures(env))
    text = " ".join(
        [*clues, *(name for name in env if re.match("(CUDA|ROCM)_(VERS|HOME|PATH)", name))]
    )
    found = (name for name, form in _VENDOR_CLUES.items() if re.search(form, text, re.IGNORECASE))
    vendor = choices.vendor or next(map(vendor_of, choices.architectures), None)
    vendor = vendor or next(found, "cuda" if names.intersection(_BRING_CUDA) else "cpu")
    draft.keys["vendor"] = vendor
    if vendor == "cpu":
        return
    named = choices.architectures or [a for a in _architectures(env) if vendor_of(a) == vendor]
    draft.keys["architectures"] = list(named) or [EXAMPLES[vendor]]
    if not named:
        advice = f"It seems to be for {vendor}, but names no GPU. List yours under `architectures`."
        draft.note(Kind.TO_DO, origin, f"architectures: [{EXAMPLES[vendor]}]", advice)


def _architectures(env: Mapping[str, str]) -> list[str]:
    for name, value in reversed(list(env.items())):
        if re.fullmatch(_ARCHITECTURE_VARIABLE, name):
            try:
                return parse_architectures(re.sub(r"(?i)\+ptx", "", value))
            except ValueError:
                continue
    return []


def choose_apt(draft: Draft, choices: Choices, found: tuple[str, str] | None, origin: str) -> None:
    if choices.suite:
        found = RELEASES[choices.suite][0], choices.suite
    if not found:
        advice = (
            "Its release of Debian or Ubuntu is not known, so this is a guess. Correct `apt`, or "
            "import again with --suite. A base of another distribution can have neither "
            "`apt` nor `debs`."
        )
        draft.note(Kind.TO_DO, origin, "apt: {suites: [trixie]}", advice)
    draft.keys["apt"] = apt_settings(*found or ("debian", "trixie")) | draft.keys.get("apt", {})


def choose_version(draft: Draft, choices: Choices, found: str, origin: str) -> str:
    """Sets the version of Python, and returns it."""
    if (version := choices.python or found or DEFAULT_PYTHON) not in PYTHONS:
        advice = (
            f"A stack has Python {PYTHONS[0]} to {PYTHONS[-1]}, so this one gets conda's "
            f"{DEFAULT_PYTHON}. Check that your packages support it, or set `python`."
        )
        draft.note(Kind.TO_DO, origin, f"Python {version}", advice)
        version = DEFAULT_PYTHON
    draft.keys["python"] = version
    return version

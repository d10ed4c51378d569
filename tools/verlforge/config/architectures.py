"""Names of GPU architectures, in the various spellings that other tools use."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

EXAMPLES = {"rocm": "gfx942", "cuda": "sm_90"}
_FORMS = {"rocm": r"gfx\d{2,3}[0-9a-f]", "cuda": r"sm_[1-9]\d{1,2}[af]?"}
# A bare number below this is a major version. CUDA 13 has no architecture that old.
_FIRST_BARE_NUMBER = 50


def vendor_of(architecture: str) -> str | None:
    return next((v for v, form in _FORMS.items() if re.fullmatch(form, architecture, re.A)), None)


def parse_architectures(text: str) -> list[str]:
    """Takes `gfx942;gfx950`, `9.0 10.0`, `90,100` and `SM_90`. Raises ValueError."""
    return list(dict.fromkeys(map(_canonical, re.findall(r"[^\s,;]+", text))))


def _canonical(word: str) -> str:
    name = word.lower()
    if version := re.fullmatch(r"(\d{1,2})\.(\d[af]?)", name):
        name = f"sm_{version[1]}{version[2]}"
    elif number := re.fullmatch(r"(?:sm_?)?(\d{1,3})([af]?)", name):
        if int(number[1]) < _FIRST_BARE_NUMBER:
            meant = f"{number[1]}.0{number[2]}"
            raise ValueError(f"{word!a} is ambiguous; write {meant} if that version is meant")
        name = f"sm_{number[1]}{number[2]}"
    if vendor_of(name):
        return name
    if re.search(r"\+ptx$|^compute_|-(real|virtual)$|:(xnack|sramecc)", name):
        raise ValueError(f"{word!a} has more than a GPU's name; write it as sm_90 or gfx942")
    raise ValueError(f"{word!a} is not a GPU architecture such as gfx942, sm_90 or 9.0")


def _from_yaml(value: Any) -> Any:
    items = value if isinstance(value, list) else [value]
    if all(isinstance(item, str) for item in items):
        return parse_architectures(" ".join(items))
    return value  # pydantic says what is wrong with it.


Architectures = Annotated[list[str], BeforeValidator(_from_yaml)]

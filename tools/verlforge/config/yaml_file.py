"""Reads a user's YAML file into a model, with errors that give the line and the fix."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import pydantic
import yaml

from verlforge.config.yaml_text import parse_yaml
from verlforge.core.errors import UserError


class Model(pydantic.BaseModel):
    """A part of a YAML file. Unknown keys are refused, and a key with no value counts as absent."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in data:
            # A file that may hold other programs' keys must still not misspell one of ours.
            misspelt = difflib.get_close_matches(key.lower(), list(cls.model_fields), cutoff=0.85)
            if key not in cls.model_fields and (cls.model_config["extra"] == "forbid" or misspelt):
                raise _UnknownKeyError(key, list(cls.model_fields))
        return {key: value for key, value in data.items() if value is not None}


class _UnknownKeyError(ValueError):
    def __init__(self, key: str, known: list[str]) -> None:
        close = difflib.get_close_matches(key.lower(), known, n=1)
        hint = f"did you mean '{close[0]}'?" if close else f"the keys are {', '.join(known)}"
        super().__init__(f"unknown key; {hint}")
        self.key = key


def _is_format_one(number: int) -> int:
    if number != 1:
        raise ValueError(f"this release reads format 1; update verlforge to read format {number}")
    return number


Format = Annotated[int, pydantic.AfterValidator(_is_format_one)]


def load_yaml[M: Model](path: Path, model: type[M], manual: str) -> M:
    """Reads a file. Scalars stay text until the model converts them, so 3.10 and 007 are kept."""
    fix = f"edit that line; {manual} describes the file."
    try:
        data, root = parse_yaml(path, fix)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.", f"create it as {manual} shows.") from error
    try:
        return model.model_validate(data)
    except pydantic.ValidationError as error:
        raise UserError("\n".join(_describe(error, root, path)), fix) from error


def position_of(path: Path, location: Sequence[str | int]) -> str:
    """Returns FILE:LINE of the value that these keys lead to, in a file that `load_yaml` read."""
    return f"{path}:{_line_of(parse_yaml(path, '')[1], location)}"


def merged(common: Any, special: Any) -> Any:
    """Mappings are updated, lists are appended, and any other value is replaced."""
    if isinstance(common, dict):
        return common | {key: merged(common.get(key), value) for key, value in special.items()}
    return common + special if isinstance(common, list) else special


def _describe(error: pydantic.ValidationError, root: yaml.Node | None, path: Path) -> Iterator[str]:
    for detail in error.errors():
        location = [step for step in detail["loc"] if step != "[key]"]
        if isinstance(cause := detail.get("ctx", {}).get("error"), _UnknownKeyError):
            location.append(cause.key)
        message = _MESSAGES.get(detail["type"], detail["msg"].removeprefix("Value error, "))
        keys = ".".join(step for step in location if isinstance(step, str)) or "the file"
        yield f"{path}:{_line_of(root, location)}: {keys}: {message}"


_MESSAGES: Mapping[str, str] = {
    "missing": "this key is required",
    "finite_number": "expected a finite number",
    "model_type": "expected `key: value` lines",
    "dict_type": "expected `key: value` lines",
    "list_type": "expected a list, one `- item` per line",
    "string_type": "expected text; put it in quotes if it is empty or holds a colon or bracket",
}


def _line_of(node: yaml.Node | None, location: Sequence[str | int]) -> int:
    line = 0
    for step in location:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            mark = node = node.value[step]
        elif isinstance(node, yaml.MappingNode):
            mark, node = next(((k, v) for k, v in node.value if k.value == step), (None, None))
        else:
            break
        line = mark.start_mark.line if mark else line
    return line + 1

"""Reads a user's YAML file into a model, with errors that give the line and the fix."""

import difflib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import pydantic
import yaml

from verlforge.config.yaml_hints import hint_for
from verlforge.config.yaml_lines import YamlLines, shown, write_as
from verlforge.config.yaml_text import parse_yaml, read_tree
from verlforge.core.errors import UserError

MAX_ERRORS_SHOWN = 20


class EntryError(ValueError):
    """A validator raises this to point at one key or item of the value that it checks."""

    def __init__(self, entry: str | int, message: str) -> None:
        super().__init__(message)
        self.entry = entry


class _UnknownKeyError(EntryError):
    def __init__(self, key: str, known: list[str]) -> None:
        super().__init__(key, "unknown key")
        self._known = known

    def hint(self) -> str:
        """This is slow, so it runs only for the errors that are shown."""
        close = difflib.get_close_matches(str(self.entry).lower()[:100], self._known, n=1)
        return f"did you mean '{close[0]}'?" if close else f"the keys are {', '.join(self._known)}"


class Model(pydantic.BaseModel):
    """A part of a YAML file. Unknown keys are refused, and a key with no value counts as absent."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = list(cls.model_fields)
        for key in (key for key in data if key not in known):
            # A file that may hold other programs' keys must still not misspell one of ours.
            if cls.model_config["extra"] == "forbid" or difflib.get_close_matches(
                key.lower()[:100], known, cutoff=0.85
            ):
                raise _UnknownKeyError(key, known)
        return {key: value for key, value in data.items() if value is not None}

    @pydantic.field_validator("*", mode="wrap")
    @classmethod
    def _check_spellings(cls, value: Any, validate: pydantic.ValidatorFunctionWrapHandler) -> Any:
        """Of two keys that have one normal form, such as /etc/a and /etc//a, one would be lost."""
        result = validate(value)
        if isinstance(value, dict) and isinstance(result, dict) and len(result) < len(value):
            spellings: dict[Any, str] = {}
            for key, item in value.items():
                for normal in validate({key: item}):
                    if (first := spellings.setdefault(normal, key)) != key:
                        raise EntryError(key, f"this is the same as '{first}'; keep one of the two")
        return result


def _is_format_one(number: int) -> int:
    if number != 1:
        raise ValueError(f"this release reads format 1; update verlforge to read format {number}")
    return number


Format = Annotated[int, pydantic.AfterValidator(_is_format_one)]


def load_yaml[M: Model](path: Path, model: type[M], manual: str) -> M:
    """Reads a file. Scalars stay text until the model converts them, so 3.10 and 007 are kept."""
    fix = f"edit that line; {manual} describes the file."
    try:
        data, _ = parse_yaml(path, fix)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.", f"create it as {manual} shows.") from error
    try:
        return model.model_validate(data)
    except pydantic.ValidationError as error:
        file, root = read_tree(path, fix)
        details = error.errors(include_url=False)[:MAX_ERRORS_SHOWN]
        problems, fixes = zip(*(_describe(detail, file, root) for detail in details), strict=True)
        if more := error.error_count() - len(details):
            problems += (f"{path} has {more} more errors.",)
        fix = "\nand ".join(dict.fromkeys(filter(None, fixes))) or fix
        raise UserError("\n".join(problems), fix) from error


def position_of(path: Path, location: Sequence[str | int]) -> str:
    """Returns FILE:LINE of the value that these keys lead to, in a file that `load_yaml` read."""
    return f"{path}:{_find(read_tree(path, '')[1], location).line + 1}"


def merged(common: Any, special: Any) -> Any:
    """Mappings are updated, lists are appended, and any other value is replaced."""
    if isinstance(common, dict):
        return common | {key: merged(common.get(key), value) for key, value in special.items()}
    return common + special if isinstance(common, list) else special


def _describe(
    detail: Mapping[str, Any], file: YamlLines, root: yaml.Node | None
) -> tuple[str, str]:
    """Returns the problem, and a fix if the right line is known."""
    location = [step for step in detail["loc"] if step != "[key]"]
    message = _MESSAGES.get(detail["type"], detail["msg"].removeprefix("Value error, "))
    if is_entry := isinstance(cause := detail.get("ctx", {}).get("error"), EntryError):
        location.append(cause.entry)
    if isinstance(cause, _UnknownKeyError):
        message += f"; {cause.hint()}"
    keys = [step for step in location if isinstance(step, str)] or ["the file"]
    found, fix = _find(root, location), ""
    if found.node and not is_entry and "[key]" not in detail["loc"]:
        reading, line = hint_for(file, found.node, detail["type"], keys[-1], found.in_flow)
        message = reading or message
        if line:
            found = found._replace(line=found.node.start_mark.line)
            fix = write_as(line, f"write line {found.line + 1}")
    return f"{file.path}:{found.line + 1}: {shown('.'.join(keys))}: {shown(message)}", fix


_MESSAGES: Mapping[str, str] = {
    "missing": "this key is required",
    "finite_number": "expected a finite number",
    "model_type": "expected `key: value` lines",
    "dict_type": "expected `key: value` lines",
    "list_type": "expected a list, one `- item` per line",
    "string_type": "expected text; put it in quotes if it is empty or holds a colon or bracket",
}


class _Found(NamedTuple):
    line: int
    """The line of the last step that the file has."""
    node: yaml.Node | None
    in_flow: bool


def _find(node: yaml.Node | None, location: Sequence[str | int]) -> _Found:
    line, in_flow = 0, False
    for step in location:
        in_flow = isinstance(node, yaml.CollectionNode) and bool(node.flow_style)
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            mark = node = node.value[step]
        elif node and (entry := _entry(node, step)):
            mark, node = entry
        else:
            return _Found(line, None, False)
        line = mark.start_mark.line
    return _Found(line, node, in_flow)


def _entry(node: yaml.Node, step: str | int) -> tuple[yaml.Node, yaml.Node] | None:
    """Finds a key in a mapping, or in those that it merges with `<<`."""
    if not isinstance(node, yaml.MappingNode):
        return None
    parents: list[yaml.Node] = []
    for key, value in node.value:
        if key.value == step:
            return key, value
        if key.value == "<<":
            parents = value.value if isinstance(value, yaml.SequenceNode) else [value]
    return next(filter(None, (_entry(parent, step) for parent in parents)), None)

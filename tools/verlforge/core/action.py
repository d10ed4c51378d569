"""How a Bazel action starts: it reads one JSON spec into the dataclass that its step takes."""

import dataclasses
import functools
import json
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, cast, get_args, get_origin, get_type_hints

from verlforge.core.errors import run_main

_hints_of = functools.cache(get_type_hints)


def run_action(**steps: Callable[[Any], None]) -> NoReturn:
    """Runs the step that the command line names: STEP SPEC_FILE."""
    step = steps[sys.argv[1]]
    run_main(lambda: step(read_spec(get_type_hints(step)["spec"], Path(sys.argv[2]))))


def read_spec[T](kind: type[T], file: Path) -> T:
    return cast("T", from_json(kind, json.loads(file.read_bytes())))


def from_json(kind: Any, value: Any) -> Any:
    """Builds a `kind` from JSON data. A missing, unknown or mistyped field raises TypeError.

    pydantic could do this, but each of its upgrades would then recompile every kernel.
    """
    if type(value) is kind:
        return value
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is types.UnionType:  # Only `X | None` is used.
        return None if value is None else from_json(arguments[0], value)
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        hints = _hints_of(kind)
        return kind(**{key: from_json(hints.get(key, Any), item) for key, item in value.items()})
    if origin and isinstance(value, dict):
        return {key: from_json(arguments[1], item) for key, item in value.items()}
    if origin and isinstance(value, list):
        return [from_json(arguments[0], item) for item in value]
    if kind is Path:
        return Path(value)
    if kind is not Any and not isinstance(value, origin or kind):
        raise TypeError(f"a spec has {value!r} where it needs {kind}")
    return value

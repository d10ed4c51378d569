"""Calls dockerfile-parse and shfmt, which only `//tools:import` installs."""

import importlib
import io
import json
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

from verlforge.core import process
from verlforge.core.errors import UserError


def _package() -> ModuleType:
    try:
        return importlib.import_module("dockerfile_parse")
    except ModuleNotFoundError as error:
        raise UserError(
            "this target lacks the parsers that reading a Dockerfile needs.",
            "run `tools/bazel run //tools:import` with the same arguments.",
        ) from error


def dockerfile_structure(lines: list[str]) -> list[dict[str, Any]]:
    """Returns the `instruction`, `value`, `startline` and `endline` of each instruction."""
    stream = io.BytesIO("".join(f"{line}\n" for line in lines).encode())
    structure = _package().DockerfileParser(fileobj=stream).structure
    return [item for item in structure if item["instruction"] != "COMMENT"]


def shell_tree(script: str) -> dict[str, Any]:
    """Returns shfmt's syntax tree, whose offsets count bytes. Raises ValueError."""
    shfmt = Path(str(_package().__file__)).parents[2] / "bin/shfmt"
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(script.encode())
        # shfmt writes a tree only for its standard input.
        result = process.run(["/bin/sh", "-c", '"$0" -ln=bash --to-json <"$1"', shfmt, file.name])
    if result.status != 0:
        raise ValueError(result.stderr.strip().rpartition(": ")[2])
    return dict(json.loads(result.stdout))

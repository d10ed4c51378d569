"""Hands data to Starlark, whose strings hold the bytes of UTF-8 text.

Bazel 7 decodes a JSON escape such as \\u00e9 to one byte, which damages the text. So any JSON that
a rule decodes must have its text unescaped, and Python writes the .bzl files itself.
"""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any


def as_json(value: object) -> str:
    return json.dumps(value, default=_fields_of, ensure_ascii=False)


def _fields_of(value: Any) -> dict[str, Any]:
    """`asdict` would copy every value, which takes longer than the encoding."""
    return {field.name: getattr(value, field.name) for field in fields(value)}


def write_constants(file: Path, **constants: object) -> None:
    lines = (f"{name} = json.decode({as_json(as_json(v))})\n" for name, v in constants.items())
    file.write_text("".join(lines), encoding="utf-8", errors="surrogatepass")

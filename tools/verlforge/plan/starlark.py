"""Hands data to Starlark, whose strings hold the bytes of UTF-8 text.

Bazel 7 decodes a JSON escape such as \\u00e9 to one byte, which damages the text. So any JSON that
a rule decodes must have its text unescaped, and Python writes the .bzl files itself.
"""

import json
from dataclasses import asdict
from pathlib import Path


def as_json(value: object) -> str:
    return json.dumps(value, default=asdict, ensure_ascii=False)


def write_constants(file: Path, **constants: object) -> None:
    lines = (f"{name} = json.decode({as_json(as_json(v))})\n" for name, v in constants.items())
    file.write_text("".join(lines), encoding="utf-8", errors="surrogatepass")

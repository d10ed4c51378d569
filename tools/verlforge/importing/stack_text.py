"""Writes a draft as YAML, with its notes as comments."""

import re
import tempfile
import textwrap
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import yaml

from verlforge.config.stack import Stack
from verlforge.config.yaml_file import load_yaml
from verlforge.core.errors import UserError
from verlforge.importing.draft import Draft, Kind, Note

_ORDER = [
    *("vendor", "architectures", "base", "python", "apt", "debs", "indexes", "requirements"),
    *("wheels", "native", "constraints", "overrides", "exclude", "without_requirements", "env"),
    *("files", "copy", "run", "workdir", "user", "entrypoint", "cmd", "expose", "volumes"),
    *("stop_signal", "labels"),
]
_MAY_BE_EMPTY = ("cmd", "entrypoint")
_WIDTH = 98


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)

    def represent_words(self, items: list[Any]) -> yaml.Node:
        is_short = all(re.fullmatch(r"[\w./-]+", str(item)) for item in items)
        return self.represent_sequence(
            "tag:yaml.org,2002:seq", items, is_short and len(str(items)) < 70
        )


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_words)


def stack_keys(draft: Draft) -> dict[str, Any]:
    keys = draft.keys | {
        "wheels": [*draft.keys.get("wheels", []), *map(str, draft.wheels.values())]
    }
    ordered = sorted(keys.items(), key=lambda item: _ORDER.index(item[0]))
    return {"format": 1} | {key: value for key, value in ordered if value or key in _MAY_BE_EMPTY}


def stack_text(draft: Draft) -> str:
    comments = "".join(f"# {line}".rstrip() + "\n" for line in note_lines(draft))
    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 1 << 30}
    return f"{comments}{yaml.dump(stack_keys(draft), Dumper=_Dumper, **options)}"


def check(draft: Draft) -> None:
    """Reads the stack as locking will, and notes a value that a stack does not accept."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "stack.yaml")).write_text(stack_text(draft), "utf-8")
        try:
            load_yaml(file, Stack, "docs/stacks.md")
        except UserError as error:
            problem = re.sub(rf"{re.escape(str(file))}[:\d]* *", "", error.problem)
            draft.note(Kind.TO_DO, "stack.yaml", problem, "Correct this value in the stack.")


def note_lines(draft: Draft) -> Iterator[str]:
    for kind in Kind:
        notes = sorted((note for note in draft.notes if note.kind is kind), key=_line_number)
        yield from [f"{kind.value}:"] * bool(notes)
        for advice, group in groupby(notes, lambda note: note.advice):
            yield from (f"  {note.origin}: {note.quote}" for note in group)
            yield from textwrap.wrap(
                advice,
                _WIDTH,
                initial_indent=" " * 6,
                subsequent_indent=" " * 6,
                break_long_words=False,
                break_on_hyphens=False,
            )
        yield from [""] * bool(notes)


def _line_number(note: Note) -> int:
    return int(found[1]) if (found := re.search(r":(\d+)$", note.origin)) else 0

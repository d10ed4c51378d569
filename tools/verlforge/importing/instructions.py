"""Reads a Dockerfile's instructions. It adds flags and here-documents to dockerfile-parse."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from verlforge.core.errors import UserError
from verlforge.importing.parsers import dockerfile_structure
from verlforge.importing.words import Words

_NAMES = {"ADD", "ARG", "CMD", "COPY", "ENTRYPOINT", "ENV", "EXPOSE", "FROM", "HEALTHCHECK"}
_NAMES |= {"LABEL", "MAINTAINER", "ONBUILD", "RUN", "SHELL", "STOPSIGNAL", "USER", "VOLUME"}
_NAMES |= {"WORKDIR"}
HEREDOC = re.compile(r"""\d*<<(-?)\s*(["']?)([^<\s"']+)\2""")


@dataclass(frozen=True)
class Heredoc:
    name: str
    text: str
    expands: bool
    source: str
    """Its lines as they were written, including the last."""


@dataclass(frozen=True)
class Instruction:
    name: str
    origin: str
    """FILE:LINE"""
    value: str
    """What follows the name and the flags."""
    escape: str
    flags: list[str] = field(default_factory=list)
    heredocs: list[Heredoc] = field(default_factory=list)

    def __str__(self) -> str:
        return " ".join([self.name, *self.flags, self.value])

    @property
    def json_form(self) -> list[str] | None:
        try:
            words = json.loads(self.value)
        except (ValueError, RecursionError):
            return None
        is_form = isinstance(words, list) and all(isinstance(word, str) for word in words)
        return words if is_form else None


def read_instructions(text: str, file: str) -> list[Instruction]:
    source = text.replace("\r\n", "\n").split("\n")
    directives = re.match(r"(?:[ \t]*#\s*\w+\s*=.*\n)*", "\n".join(source))
    is_backtick = directives and re.search(r"(?im)^\s*#\s*escape\s*=\s*`", directives[0])
    escape = "`" if is_backtick else "\\"
    found: list[Instruction] = []
    start = 0
    # The parser would read a here-document as instructions, so it starts again after each one.
    while start < len(source):
        offset, start = start - 1, len(source)
        for item in dockerfile_structure(_prepared(source[offset + 1 :], escape)):
            origin, end = f"{file}:{offset + item['startline'] + 1}", offset + item["endline"] + 1
            found.append(_instruction(item["instruction"], item["value"], origin, escape))
            rest = iter(source[end:])
            found[-1].heredocs.extend(_heredocs(found[-1], rest))
            if found[-1].heredocs:
                start = len(source) - len(list(rest))
                break
    return found


def _prepared(lines: list[str], escape: str) -> list[str]:
    """Unlike the parser, Docker continues past an empty line, and accepts a last continuation."""
    kept = [line if line.strip() else "#" for line in lines]
    for number in reversed(range(len(kept))):
        if not kept[number].lstrip().startswith("#"):
            kept[number] = kept[number].rstrip().removesuffix(escape)
            break
    bare = re.compile(rf"(?i)^(\s*(?:{'|'.join(_NAMES)}))(?={re.escape(escape)}\s*$)")
    return [f"# escape={escape}", *(bare.sub(r"\1 ", line) for line in kept)]


def _instruction(name: str, value: str, origin: str, escape: str) -> Instruction:
    if name not in _NAMES:
        raise UserError(
            f"{origin}: this line does not start with a Dockerfile instruction.",
            f"correct its first word, or end the line before it with {escape}.",
        )
    flags, value = [], value.strip()
    while name in ("ADD", "COPY", "FROM", "RUN") and value.startswith("--"):
        flags.append(Words({}, escape).unexpanded(value)[0])
        value = value.removeprefix(flags[-1]).lstrip()
    if not value:
        raise UserError(f"{origin}: {name} has no argument.", "complete the line, or remove it.")
    return Instruction(name, origin, value, escape, flags)


def _heredocs(instruction: Instruction, rest: Iterator[str]) -> Iterator[Heredoc]:
    if instruction.name not in ("ADD", "COPY", "ONBUILD", "RUN") or instruction.json_form:
        return
    joined = re.sub(r"(?<!\S)(\d*<<-?)\s+(?=[\"'A-Za-z_])", r"\1", instruction.value)
    for word in Words({}).unexpanded(joined):
        if not (marker := HEREDOC.fullmatch(word)):
            continue
        tabs, lines = "\t" if marker[1] else "", []
        for line in rest:
            lines.append(line)
            if line.lstrip(tabs) == marker[3]:
                break
        else:
            raise UserError(
                f"{instruction.origin}: this here-document has no end.",
                f"end it with a line that holds only {marker[3]}.",
            )
        text = "".join(f"{line.lstrip(tabs)}\n" for line in lines[:-1])
        yield Heredoc(marker[3], text, not marker[2], "\n".join(lines))

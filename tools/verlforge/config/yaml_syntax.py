"""Explains a syntax error by finding the small change to one line that removes it.

A parser reports where it gave up, which is often below the mistake.
"""

import re
import sys
from collections.abc import Iterator

import yaml

from verlforge.config.yaml_lines import (
    YamlLines,
    indentation,
    quoted,
    with_colon,
    with_dash,
    with_items_quoted,
    without_comment,
    write_as,
)
from verlforge.core.errors import UserError

# Each change is tried by parsing the text again, so these bound the time that an error takes.
_LONGEST_TRIAL = 50_000
_LINES_AHEAD = 50
_DEEPEST_TRIAL = 64
_KEY = r"""(?:"[^"]*"|'[^']*'|[\w./$<][^\s:]*):(?: +|$)"""
_OPEN_QUOTE = re.compile(rf""" *(?:- +)?(?:{_KEY})?(?:"[^"]*|'[^']*)""")


def syntax_error(file: YamlLines, error: yaml.MarkedYAMLError, fix: str) -> UserError:
    stop = error.problem_mark.line if error.problem_mark else 0
    context = error.context or ""
    if "single document" in context:
        return file.error(
            stop,
            "this `---` starts a second YAML document, but the file can hold only one",
            "remove that line, and merge any keys that both parts have.",
        )
    start = stop
    if error.context_mark and re.search("flow [sm]|scalar|simple key", context):
        start = error.context_mark.line
    if repair := _best_repair(file.lines, start, stop):
        number, cause, line = repair
        return file.error(number, f"not valid YAML: {cause}", write_as(line))
    problem = ", ".join(filter(None, [context, error.problem]))
    tab = " (indent with spaces, not tabs)" if "'\\t'" in problem else ""
    until = f" in line {stop + 1}" * (start != stop)
    return file.error(start, f"not valid YAML: {problem}{tab}{until}", fix)


def _best_repair(lines: list[str], start: int, stop: int) -> tuple[int, str, str] | None:
    """Returns the number, the cause and the new text of the line that gets the parser furthest."""
    above = [n for n in range(start - 1, -1, -1) if _has_content(lines[n])]
    unclosed = [n for n in above[:_LINES_AHEAD] if _OPEN_QUOTE.fullmatch(lines[n])]
    shapeless = [n for n in above[:1] if not re.match(rf" *(- |{_KEY})", lines[n])]
    suspects = dict.fromkeys([*unclosed[:1], *shapeless, start, stop, *above[:1]])
    top = next((n for n in above if n < min(suspects) and re.match(_KEY, lines[n])), 0)
    part = lines[top : stop + _LINES_AHEAD]
    if sum(map(len, part)) > _LONGEST_TRIAL:
        return None
    best, furthest = None, stop - top
    for number in (n - top for n in suspects if _has_content(lines[n])):
        for cause, line in _repairs(part, number):
            if line != part[number]:
                reached = _lines_parsed([*part[:number], line, *part[number + 1 :]])
                if reached > furthest:
                    best, furthest = (top + number, cause, line), reached
    return best


def _has_content(line: str) -> bool:
    return line.strip()[:1] not in ("", "#")


def _lines_parsed(lines: list[str]) -> int:
    depth = 0
    try:
        for event in yaml.parse("\n".join(lines), Loader=yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _DEEPEST_TRIAL:
                return 0
    except yaml.MarkedYAMLError as error:
        marks = [error.problem_mark]
        if "block" not in (error.context or "") or "scalar" in (error.context or ""):
            marks.append(error.context_mark)
        return min((mark.line for mark in marks if mark), default=0)
    except (ValueError, OverflowError):
        return 0
    return sys.maxsize


def _repairs(lines: list[str], number: int) -> Iterator[tuple[str, str]]:
    """Yields causes, each with the line as it would then have to be, the likeliest first."""
    line = lines[number]
    indent, text = indentation(line), line.strip()
    above = [other for other in reversed(lines[:number]) if _has_content(other)]
    if "\t" in line:
        cause = "it has a tab (separate and indent with spaces, not tabs)"
        under = [indentation(other) + "  " * other.endswith(":") for other in above[:1]]
        for spaces in [*under, *_indents(above, text)] if "\t" in indent else [indent]:
            yield cause, spaces + text.replace("\t", " ")
        return
    is_item, is_entry = text.startswith("- "), re.match(_KEY, text)
    if is_item or is_entry:
        for spaces in _indents(above, text):
            yield (
                "its indentation differs from that of the lines that it belongs with",
                spaces + text,
            )
    if not is_item:
        for spaces in _indents(above[:1] if not is_entry else [], "- "):
            yield "an item of a list must start with a dash and a space", spaces + with_dash(text)
        if not is_entry and (entry := with_colon(text)):
            yield "a key must be followed by a colon and a space", indent + entry
    for lead in (rf" *(- +)?{_KEY}", " *- +"):
        if found := re.match(lead, line):
            value = without_comment(line[found.end() :])
            for cause, new in _value_repairs(value, found[0].rstrip().endswith("-")):
                yield cause, found[0] + new + line[found.end() + len(value) :]
    before = "".join(above)
    if sum(map(before.count, "[{")) > sum(map(before.count, "]}")):  # A bracket is still open.
        yield _NEEDS_QUOTES, with_items_quoted(line)
        yield "a comma is missing", line.replace(without_comment(text), f"{without_comment(text)},")
    if is_entry:
        for spaces in _indents(above, "- ")[:1]:
            yield "an item of a list must start with a dash and a space", spaces + with_dash(text)


_NEEDS_QUOTES = "between [] or {}, a value needs quotes if it has a bracket, a comma or a symbol"


def _indents(above: list[str], text: str) -> list[str]:
    """Returns the indentations of the nearest lines of the same kind: items or entries."""
    kind = "( *)- " if text.startswith("- ") else f"( *(?:- +)?){_KEY}"
    widths = (len(found[1]) for line in above if (found := re.match(kind, line)))
    return [" " * width for width in dict.fromkeys(widths)][:4]


def _value_repairs(value: str, is_item: bool) -> Iterator[tuple[str, str]]:
    if not value:
        return
    first, last = value[0], value[-1]
    if closer := {"[": "]", "{": "}"}.get(first):
        if value.count(first) > value.count(closer):
            yield f"its {first} is not closed", with_items_quoted(value + closer)
            return
        if last == closer and not (is_item and value[1] in " ["):  # Not the shell's [ or {.
            yield _NEEDS_QUOTES, with_items_quoted(value)
            yield "a comma is missing", re.sub(r"""(["']) +(["'])""", r"\1, \2", value)
            if not is_item:
                return
    if first in "\"'" and value.count(first) == 1:
        yield "its quote is not closed", value + first
    elif first == last == '"' and value.count('"') == 2:
        yield "between double quotes, a backslash starts an escape", quoted(value[1:-1])
    elif first == last and first in "\"'" and f"{first} " not in value.split(" ")[0] + " ":
        yield "a quote inside the value ends it early", quoted(value[1:-1])
    elif first in "\"'[]{},*&!|>%@`":
        yield f"a value that starts with {first} needs quotes around all of it", quoted(value)
    elif ": " in f"{value} ":
        yield "a value needs quotes if it has a colon before a space or at its end", quoted(value)

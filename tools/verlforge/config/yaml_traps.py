"""Refuses valid YAML that does not mean what its writer typed."""

import itertools
import re
import shlex
from collections.abc import Mapping

import yaml

from verlforge.config.yaml_lines import (
    YamlLines,
    indentation,
    quoted,
    with_colon,
    with_dash,
    with_items_quoted,
    write_as,
)

COMMAND_KEYS = ("prepare", "install", "run", "install_commands")
"""The keys whose items are shell commands."""
SPLIT_AT_COMMA = "between [], every comma outside quotes starts another item"
_ARGUMENT_KEYS = ("cmd", "entrypoint")
_PROSE_KEYS = {"description", "notice", "reason", "labels", "expected_failures", "excluded_cases"}
# Word processors and web pages put these where a space or a quote was meant.
_LOOKALIKES = "\u00a0\u200b\u2009\u202f\u2018\u2019\u201c\u201d"
_WRITERS_WIDTH = 80


class Traps:
    """`dropped` gives the tag or the unused anchor that YAML took off the start of a node."""

    def __init__(self, file: YamlLines, dropped: Mapping[yaml.Node, str]) -> None:
        self._file, self._dropped = file, dropped
        self._seen: set[yaml.Node] = set()

    def check(self, node: yaml.Node, keys: tuple[str, ...] = ("",), in_flow: bool = False) -> None:
        if node in self._seen:
            return
        self._seen.add(node)
        self._check_start(node, in_flow)
        if isinstance(node, yaml.ScalarNode):
            self._check_characters(node, keys[-1])
            if _is_plain(node):
                self._check_comment(node, keys)
        elif isinstance(node, yaml.SequenceNode):
            for item in node.value:
                self.check(item, keys, bool(node.flow_style))
                if _is_plain(item):
                    self._check_folding(item, keys[-1], bool(node.flow_style))
            if node.flow_style and keys[-1] in COMMAND_KEYS + _ARGUMENT_KEYS:
                self._check_commas(node)
        elif isinstance(node, yaml.MappingNode):
            for number, (key, value) in enumerate(node.value):
                self.check(key, ("",), bool(node.flow_style))
                if _is_plain(key) and self._lacks_colon(key, value):
                    self._refuse_lone_key(node, number)
                name = key.value if isinstance(key, yaml.ScalarNode) else ""
                self.check(value, (keys[-1], name), bool(node.flow_style))

    def _check_start(self, node: yaml.Node, in_flow: bool) -> None:
        if not (word := self._dropped.get(node)):
            return
        if in_flow and self._file.text.startswith("!=", _start(node)):  # As in [a>=1,!=2, b].
            line = with_items_quoted(self._file.lines[node.start_mark.line])
            raise self._file.error(node.start_mark.line, SPLIT_AT_COMMA, write_as(line))
        kind = "a tag" if word == "!" else "an anchor, which nothing uses,"
        cause = f"YAML takes a leading {word} for {kind} and would drop it from the value"
        fix = f"put the value in quotes, or remove the word that starts with {word}."
        if node.start_mark.line == node.end_mark.line:
            line = self._file.with_quotes(_start(node), _end(node) if in_flow else None)
            fix = write_as(line, f"remove the word that starts with {word}, or keep it as text")
        raise self._file.error(node.start_mark.line, cause, fix)

    def _check_characters(self, node: yaml.ScalarNode, key: str) -> None:
        file, line = self._file, node.start_mark.line
        if _is_plain(node) and (odd := set(_LOOKALIKES) & {node.value[:1], node.value[-1:]}):
            cause = f"{node.value!a} has the typographic character U+{ord(min(odd)):04X}"
            raise file.error(line, cause, "type a plain space or quote in its place.")
        if found := re.search(r"[\0\x08\ud800-\udfff]", node.value):
            name = {"\0": "a NUL", "\b": "a backspace"}.get(found[0], "half of a character")
            raise file.error(
                line,
                f"between double quotes, a backslash here stands for {name}, which is not text",
                "remove the escape, or use single quotes, between which a backslash is text.",
            )
        if _is_plain(node) and (key, node.value) == ("workdir", "~"):
            raise file.error(
                line,
                "YAML reads ~ as no value, and not as the home folder",
                "write the folder's absolute path, or remove that line.",
            )
        # install_commands are never run.
        if key in COMMAND_KEYS[:-1] and node.style != '"':
            typed = file.text[_start(node) : _end(node)]
            if typed.count("\\\n") > f"{node.value}\n".count("\\\n"):
                raise file.error(
                    line + typed.partition("\\\n")[0].count("\n"),
                    "YAML joins this line to the next, so its backslash would escape a space",
                    "remove the backslash, or start the command with `- |` on a line of its own.",
                )

    def _check_comment(self, node: yaml.Node, keys: tuple[str, ...]) -> None:
        """Most comments after a value are meant. These are the ones that cannot be."""
        if not re.compile(r" +#").match(self._file.text, _end(node)):
            return
        rest = self._file.rest_of_line(_end(node)).rstrip()
        quote = _open_quote(node.value, keys[-1] in COMMAND_KEYS)
        if (
            (quote and quote in rest)
            or (_PROSE_KEYS.intersection(keys) and re.match(r" #\d", rest))
            or re.match(r" +#(egg|subdirectory)=", rest)
        ):
            if quote or not node.value:
                line = self._file.with_quotes(_start(node) + (not node.value))
            elif "://" in node.value and "=" in rest:
                line = self._file.replaced(_end(node), _end(node) + len(indentation(rest)), "")
            else:
                line = self._file.with_quotes(_start(node))
            cause = "YAML takes a # after a space for a comment, which would cut this value short"
            fix = "put the whole value in quotes."
            is_one_line = node.start_mark.line == node.end_mark.line
            raise self._file.error(
                node.end_mark.line, cause, write_as(line) if is_one_line else fix
            )

    def _check_folding(self, item: yaml.Node, key: str, in_flow: bool) -> None:
        """YAML joins an indented line to the item above it, even if it starts with a dash."""
        lines, first = self._file.lines, item.start_mark.line
        numbers = [n for n in range(first, item.end_mark.line + 1) if lines[n].strip()]
        if len(numbers) < 2:
            return
        has_words = key in COMMAND_KEYS or " " in self._file.rest_of_line(_start(item)).strip()
        for before, number in itertools.pairwise(numbers):
            above, line = lines[before].rstrip(), lines[number]
            if _is_wrapped(above) or (has_words and _continues(above, line, item)):
                continue
            if in_flow:
                cause = "a comma is missing, so YAML would join this item and the next"
                raise self._file.error(before, cause, write_as(f"{above},"))
            has_dash = line.lstrip().startswith("- ")
            fault = "is indented more than the item above" if has_dash else "has no dash"
            dash = re.search(r"- +$", lines[first][: item.start_mark.column])
            fix = "write that line"
            if has_words and not has_dash:
                fix = "indent that line further if it continues the item, or else write it"
            raise self._file.error(
                number,
                f"this line {fault}, so YAML would join it to the item in line {first + 1}",
                write_as(" " * (dash.start() if dash else 0) + with_dash(line), fix),
            )

    def _check_commas(self, node: yaml.SequenceNode) -> None:
        """In [run, --gpus=0,1], the comma with no space after it is meant as text."""
        pairs = list(itertools.pairwise(node.value))
        tight = [(a, b) for a, b in pairs if _is_plain(a) and _is_plain(b) and _touch(a, b)]
        if tight and (len(tight) < len(pairs) or any(" " in item.value for item in node.value)):
            first, last = tight[0]
            for left, right in tight:
                last = right if left is last else last
            raise self._file.error(
                first.end_mark.line,
                SPLIT_AT_COMMA,
                write_as(
                    self._file.with_quotes(_start(first), _end(last)),
                    "put a space after the comma if that is meant, or else write that line",
                ),
            )

    def _lacks_colon(self, key: yaml.Node, value: yaml.Node) -> bool:
        is_empty = _is_plain(value) and _start(value) == _end(value) >= _end(key)
        return is_empty and ":" not in self._file.text[_end(key) : _start(value)]

    def _refuse_lone_key(self, mapping: yaml.MappingNode, number: int) -> None:
        key, file = mapping.value[number][0], self._file
        before = mapping.value[number - 1][1] if number else None
        fix = "write it as `KEY: VALUE`. A list goes between [], and text with {} needs quotes."
        is_entry = re.match(r"[\w./-]+[:=]", key.value) and not (before and _touch(before, key))
        if is_entry and (entry := with_colon(key.value)):
            fix = write_as(file.replaced(_start(key), _end(key), entry))
        elif before and _is_plain(before):
            later = itertools.takewhile(lambda e: self._lacks_colon(*e), mapping.value[number:])
            line = file.with_quotes(_start(before), _end(list(later)[-1][0]))
            fix = write_as(line, "give it a value, or make it part of the text before the comma")
        cause = f"between {{}}, {quoted(key.value)} is read as a key that has no value"
        raise file.error(key.start_mark.line, cause, fix)


def _start(node: yaml.Node) -> int:
    return int(node.start_mark.index)


def _end(node: yaml.Node) -> int:
    return int(node.end_mark.index)


def _is_plain(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style


def _touch(left: yaml.Node, right: yaml.Node) -> bool:
    return _end(left) + 1 == _start(right)


def _open_quote(text: str, is_command: bool) -> str:
    """Returns the quote that is open at the end. In prose, an apostrophe opens none."""
    if is_command:
        lexer = shlex.shlex(text, posix=True)
        lexer.commenters = ""
        try:
            list(lexer)
        except ValueError:
            return str(vars(lexer)["state"])
        return ""
    marks = re.finditer(r"""(?<!\w)(?:"[^"]*"|'[^']*'|(["']))""", text)
    return next((mark[1] for mark in marks if mark[1]), "")


def _is_wrapped(line: str) -> bool:
    """Programs that write YAML break a line at the first space past a certain column."""
    return len(line.rpartition(" ")[0]) <= _WRITERS_WIDTH < len(line)


def _continues(above: str, line: str, item: yaml.Node) -> bool:
    text = line.lstrip()
    return not text.startswith("- ") and (
        len(indentation(line)) > item.start_mark.column
        or above.endswith(("&&", "|", ";", "\\", ",", "(", "{", " then", " do", " else"))
        or text.startswith(("-", "&&", "|", ";", ">", "<", ")", "}"))
    )

"""Finds out when a value was refused because YAML read it otherwise than it was meant."""

import re

import yaml

from verlforge.config.yaml_lines import (
    YamlLines,
    indentation,
    quoted,
    with_colon,
    with_dash,
    with_items_quoted,
    without_comment,
)
from verlforge.config.yaml_traps import COMMAND_KEYS, SPLIT_AT_COMMA

_EMPTY = {"list_type": "[]", "dict_type": "{}", "model_type": "{}", "string_type": '""'}
_MAPPINGS = ("dict_type", "model_type")

Hint = tuple[str, str]
"""The cause, and the node's first line as it should be. Either may be empty."""


def hint_for(file: YamlLines, node: yaml.Node, kind: str, key: str, in_flow: bool) -> Hint:
    """`kind` is the type of pydantic's error, and `key` is the nearest key above the node."""
    start, line = node.start_mark.index, file.lines[node.start_mark.line]
    if node.tag.endswith(":null"):
        return _no_value(file, node, kind)
    if kind == "string_type" and isinstance(node, yaml.CollectionNode):
        return _not_text(file, node, in_flow)
    if isinstance(node, yaml.SequenceNode) and kind in _MAPPINGS and not node.flow_style:
        entry = with_colon(line.strip().removeprefix("- ")) if "=" in line else None
        return "", indentation(line) + (entry or line.strip().removeprefix("- "))
    if not isinstance(node, yaml.ScalarNode) or node.style:
        return "", ""
    typed = without_comment(file.rest_of_line(start))
    starts_line = not line[: node.start_mark.column].strip()
    if in_flow and re.match("[<>]|[=!~]=", node.value) and with_items_quoted(line) != line:
        return SPLIT_AT_COMMA, with_items_quoted(line)
    if kind == "list_type" and starts_line:
        return "", indentation(line) + with_dash(line)
    if kind == "list_type" and typed == node.value and (key in COMMAND_KEYS or " " not in typed):
        return "", file.replaced(start, node.end_mark.index, f"[{quoted(typed)}]")
    if kind in _MAPPINGS and starts_line and (entry := with_colon(line.strip())):
        return "", indentation(line) + entry
    return "", ""


def _no_value(file: YamlLines, node: yaml.Node, kind: str) -> Hint:
    start, is_text = node.start_mark.index, kind in ("string_type", "missing")
    if node.value and is_text:
        cause = f"YAML reads {node.value} as no value, unless it is in quotes"
        return cause, file.with_quotes(start, node.end_mark.index)
    if is_text and re.match(r" #\S", file.rest_of_line(start)):
        return "YAML takes a # after a space for a comment", file.with_quotes(start + 1)
    if kind == "missing":
        return "this key needs a value", ""
    empty = f", or write {_EMPTY[kind]} if it is meant to be empty" if kind in _EMPTY else ""
    return f"there is no value here; give one or remove the entry{empty}", ""


def _not_text(file: YamlLines, node: yaml.CollectionNode, in_flow: bool) -> Hint:
    start, first = node.start_mark.index, node.start_mark.line
    if file.text[start] in "[{" and node.end_mark.line == first:
        cause = f"expected text, which needs quotes if it starts with {file.text[start]}"
        return cause, file.with_quotes(start, node.end_mark.index)
    if isinstance(node, yaml.MappingNode) and node.value:
        last = node.value[-1][1].end_mark
        if last.line == first and file.lines[first][: node.start_mark.column].strip():
            cause = (
                "expected text, which needs quotes if it has a colon before a space or at its end"
            )
            return cause, file.with_quotes(start, last.index if in_flow else None)
    return "", ""

"""Adds a patch to a recipe's or a stack's text, and leaves its comments and layout as they are."""

import re
from collections.abc import Sequence

import yaml

from verlforge.config.yaml_lines import quoted

_LEADING_KEYS = ("format", "extends", "source")


def with_patch(text: str, patch: str, below: Sequence[str] = ()) -> str:
    """Appends the patch to the list `patches` of the mapping that the keys `below` lead to."""
    if not re.fullmatch(r"\w[\w./+-]*", patch) or yaml.safe_load(patch) != patch:
        patch = quoted(patch)
    node = yaml.compose(text, Loader=yaml.SafeLoader)
    newline = "\r\n" if "\r\n" in text else "\n"
    keys = [*below, "patches"]
    while isinstance(node, yaml.MappingNode) and node.value:
        key = keys.pop(0)
        if not (values := [value for name, value in node.value if name.value == key]):
            return _with_entry(text, node, f"{key}: {_nested(keys, patch)}", newline)
        node = values[0]
    assert node, "the recipe has been validated"
    if not isinstance(node, yaml.SequenceNode) or not node.value:  # The key's value is empty.
        before, after = text[: node.start_mark.index], text[node.end_mark.index :]
        return f"{before.rstrip(' ')} {_nested(keys, patch)}{after}"
    last = node.value[-1]
    if node.flow_style:
        return _inserted(text, last.end_mark.index, f", {patch}")
    start = text.rfind("\n", 0, last.start_mark.index) + 1
    dash = text[start : last.start_mark.index]
    end = re.compile(r"\r?$", re.MULTILINE).search(text, last.end_mark.index)
    return _inserted(text, end.start() if end else len(text), f"{newline}{dash}{patch}")


def _nested(keys: list[str], patch: str) -> str:
    return f"{{{keys[0]}: {_nested(keys[1:], patch)}}}" if keys else f"[{patch}]"


def _with_entry(text: str, mapping: yaml.MappingNode, entry: str, newline: str) -> str:
    first = mapping.value[0][0].start_mark
    if mapping.flow_style:
        return _inserted(text, first.index, f"{entry}, ")
    following = [key for key, _ in mapping.value if key.value not in _LEADING_KEYS]
    line = f"{' ' * first.column}{entry}{newline}"
    if not following:
        return text + newline * (not text.endswith("\n")) + line
    # The line goes above the comment that belongs to the next key.
    above = text[: following[0].start_mark.index - first.column]
    at = len(re.sub(r"(?m)(^#.*\n|^\r?\n)+\Z", "", above))
    return _inserted(text, at, line)


def _inserted(text: str, index: int, more: str) -> str:
    return text[:index] + more + text[index:]

"""Adds a patch to a recipe's text, and leaves its comments and layout as they are."""

import re

import yaml


def with_patch(text: str, patch: str, vendor: str) -> str:
    """Appends the patch to the vendor's own list if there is one, or else to the common list."""
    root = yaml.compose(text, Loader=yaml.SafeLoader)
    assert isinstance(root, yaml.MappingNode), "the recipe has been validated"
    newline = "\r\n" if "\r\n" in text else "\n"
    own, common = _find(root, "vendors", vendor, "patches"), _find(root, "patches")
    for patches in (own, common):
        if isinstance(patches, yaml.SequenceNode) and patches.value:
            last = patches.value[-1]
            if patches.flow_style:
                return _inserted(text, last.end_mark.index, f", {patch}")
            start = text.rfind("\n", 0, last.start_mark.index) + 1
            dash = text[start : last.start_mark.index]
            end = re.compile(r"\r?$", re.MULTILINE).search(text, last.end_mark.index)
            return _inserted(text, end.start() if end else len(text), f"{newline}{dash}{patch}")
    if common is not None:  # The key is there, with nothing or an empty list after it.
        start, end_index = common.start_mark.index, common.end_mark.index
        return f"{text[:start].rstrip(' ')} [{patch}]{text[end_index:]}"
    first = root.value[0][0].start_mark
    if root.flow_style:
        return _inserted(text, first.index, f"patches: [{patch}], ")
    following = [key for key, _ in root.value if key.value not in ("format", "source")]
    line = f"{' ' * first.column}patches: [{patch}]{newline}"
    if not following:
        return text + newline * (not text.endswith("\n")) + line
    # The line goes above the comment that belongs to the next key.
    above = text[: following[0].start_mark.index - first.column]
    at = len(re.sub(r"(?m)(^#.*\n|^\r?\n)+\Z", "", above))
    return _inserted(text, at, line)


def _find(node: yaml.Node, *keys: str) -> yaml.Node | None:
    for key in keys:
        pairs = node.value if isinstance(node, yaml.MappingNode) else []
        if not (values := [value for name, value in pairs if name.value == key]):
            return None
        node = values[0]
    return node


def _inserted(text: str, index: int, more: str) -> str:
    return text[:index] + more + text[index:]

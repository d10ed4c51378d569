"""Turns YAML into lists, mappings and text, within limits that no real file comes near."""

import re
from pathlib import Path
from typing import Any

import yaml

from verlforge.core.errors import UserError

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 100_000
MAX_TEXT = 16 * MAX_BYTES
# Word processors and web pages put these where a space or a quote was meant.
_LOOKALIKES = "\u00a0\u200b\u2009\u202f\u2018\u2019\u201c\u201d"
_TOO_DEEP = f"this is nested more than {MAX_DEPTH} levels deep"


def parse_yaml(path: Path, fix: str) -> tuple[Any, yaml.Node | None]:
    """Returns the data, and the tree that knows its lines. Every scalar is text or None."""
    with path.open("rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES >> 20} MiB.", "shorten it.")
    _refuse_no_break_spaces(content, path)
    try:
        root = yaml.compose(content, Loader=_ShallowLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        tab = " (indent with spaces, not tabs)" if "'\\t'" in str(error.problem) else ""
        raise UserError(f"{path}:{line}: not valid YAML: {error.problem}{tab}.", fix) from error
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not UTF-8 text: {error}.", "save it as UTF-8.") from error
    return (_Expansion(path).plain(root, ()) if root else {}), root


class _ShallowLoader(yaml.SafeLoader):
    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self._depth >= MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=_TOO_DEEP, problem_mark=self.get_mark())
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


def _refuse_no_break_spaces(content: bytes, path: Path) -> None:
    """YAML reads a no-break space as a letter, and then reports an error in another line."""
    for number, line in enumerate(content.decode(errors="replace").splitlines(), 1):
        if re.match(r" *(-|[\w./-]+:)?\u00a0", line):
            raise UserError(
                f"{path}:{number}: there is a no-break space (U+00A0) where YAML needs a space.",
                "type a plain space in its place.",
            )


class _Expansion:
    """Follows aliases, by which a few lines can stand for billions of values."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._values = self._characters = 0

    def plain(self, node: yaml.Node, above: tuple[yaml.Node, ...]) -> Any:
        self._check_limits(node, above)
        if isinstance(node, yaml.SequenceNode):
            return [self.plain(item, (*above, node)) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, (*above, node))
        if not node.style and (odd := set(_LOOKALIKES) & {node.value[:1], node.value[-1:]}):  # type: ignore[attr-defined]
            raise self._error(
                node,
                f"{node.value!a} has the typographic character U+{ord(min(odd)):04X}",
                "type a plain space or quote in its place.",
            )
        return None if node.tag.endswith(":null") else node.value

    def _mapping(self, node: yaml.MappingNode, above: tuple[yaml.Node, ...]) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self._error(key_node, "a key must be plain text", "put it in quotes.")
            self.plain(key_node, above)
            if (key := key_node.value) in own:
                raise self._error(key_node, f"'{key}' is given twice", "keep one of the two.")
            own[key] = self.plain(value_node, above)
        parents = own.pop("<<", [])
        inherited: dict[str, Any] = {}
        for parent in parents if isinstance(parents, list) else [parents]:
            if not isinstance(parent, dict):
                raise self._error(node, "`<<` merges only mappings", "write `<<: *ANCHOR`.")
            # Of several, YAML takes the first that has the key.
            inherited |= {key: value for key, value in parent.items() if key not in inherited}
        return inherited | own

    def _check_limits(self, node: yaml.Node, above: tuple[yaml.Node, ...]) -> None:
        self._values += 1
        self._characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        if node in above:
            raise self._error(node, "an alias refers to itself", "remove the alias.")
        if len(above) >= MAX_DEPTH:
            raise self._error(node, _TOO_DEEP, "use fewer aliases inside aliases.")
        if self._values > MAX_VALUES or self._characters > MAX_TEXT:
            raise self._error(
                node,
                f"the file stands for over {MAX_VALUES} values or {MAX_TEXT >> 20} MiB of text",
                "shorten it, or use fewer aliases inside aliases.",
            )

    def _error(self, node: yaml.Node, cause: str, fix: str) -> UserError:
        return UserError(f"{self._path}:{node.start_mark.line + 1}: {cause}.", fix)

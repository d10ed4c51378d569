"""Turns YAML into lists, mappings and text, within limits that no real file comes near."""

import codecs
import functools
import re
from pathlib import Path
from typing import Any

import yaml

from verlforge.config.yaml_lines import YamlLines, with_dash, write_as
from verlforge.config.yaml_syntax import syntax_error
from verlforge.config.yaml_traps import Traps
from verlforge.core.errors import UserError

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_KEYS = 10_000
MAX_VALUES = 100_000
MAX_TEXT = 16 * MAX_BYTES
_TOO_DEEP = f"this is nested more than {MAX_DEPTH} levels deep"
_TOO_MUCH = f"the file stands for over {MAX_VALUES} values or {MAX_TEXT >> 20} MiB of text"
_HARMLESS_TAGS = {
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")
}
_LINE_FAULTS = [
    (
        r"^(<{7}|>{7}|\|{7})( |$)|^={7}$",
        "this line is a marker of a merge conflict",
        "keep the lines that you want, and remove those that start with <<<<<<<, ======= and "
        ">>>>>>>.",
    ),
    (r"^```", "this line is Markdown, and not YAML", "remove the lines that start with ```."),
    # YAML reads a no-break space as a letter, and then reports an error in another line.
    (
        r"^ *(-|[\w./-]+:)?\u00a0",
        "there is a no-break space (U+00A0) where YAML needs a space",
        "type a plain space in its place.",
    ),
]
# YAML forbids most of these, and takes U+0085, U+2028 and U+2029 for the end of a line.
_INVISIBLE = r"[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]"


def parse_yaml(path: Path, fix: str) -> tuple[Any, yaml.Node | None]:
    """Returns the data, and the tree that knows its lines. Every scalar is text or None."""
    file, root = read_tree(path, fix)
    return (_Expansion(file).plain(root, ()) if root else {}), root


def read_tree(path: Path, fix: str) -> tuple[YamlLines, yaml.Node | None]:
    with path.open("rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES >> 20} MiB.", "shorten it.")
    return _tree(path, content, fix)


@functools.lru_cache(maxsize=256)  # Stacks share files, and callers ask for many lines of one.
def _tree(path: Path, content: bytes, fix: str) -> tuple[YamlLines, yaml.Node | None]:
    file = YamlLines(path, _decoded(path, content))
    if found := re.search(_INVISIBLE, file.text):
        name = "a NUL" if found[0] == "\0" else f"the invisible character U+{ord(found[0]):04X}"
        fix = "remove it, and save the file as UTF-8."
        raise file.error(file.line_at(found.start()), f"this line has {name}", fix)
    for pattern, cause, remedy in _LINE_FAULTS:
        if found := re.search(pattern, file.text, re.MULTILINE):
            raise file.error(file.line_at(found.start()), cause, remedy)
    loader = _Loader(file)
    try:
        root = loader.get_single_node()
    except yaml.MarkedYAMLError as error:
        raise syntax_error(file, error, fix) from error
    except (ValueError, OverflowError) as error:  # PyYAML does not check the number of a \U.
        cause = "a backslash here starts an escape that stands for no character"
        raise file.error(loader.line, cause, "put the value in single quotes.") from error
    if root:
        Traps(file, loader.dropped()).check(root)
    return file, root


def _decoded(path: Path, content: bytes) -> str:
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return re.sub(r"\r\n?", "\n", content.decode("utf-16" if is_wide else "utf-8-sig"))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path} is not UTF-8 text in line {line}.", "save it as UTF-8.") from error


class _Loader(yaml.SafeLoader):
    """Stops at the limits while it reads, and notes the tags and anchors that the tree loses."""

    def __init__(self, file: YamlLines) -> None:
        super().__init__(file.text)
        self._file = file
        self._depth = self._count = 0
        self._tagged: list[yaml.Node] = []
        self._unused: dict[str, yaml.Node] = {}

    def dropped(self) -> dict[yaml.Node, str]:
        return dict.fromkeys(self._unused.values(), "&") | dict.fromkeys(self._tagged, "!")

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        self._check_limits(parent, event.start_mark.line)
        if is_alias := isinstance(event, yaml.AliasEvent):
            self._follow(event, bool(parent and parent.flow_style))
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if not is_alias and event.tag and event.tag not in _HARMLESS_TAGS:
            self._tagged.append(node)
        if isinstance(event, yaml.ScalarEvent) and event.anchor and not event.style:
            self._unused[event.anchor] = node
        return node

    def _follow(self, alias: Any, in_flow: bool) -> None:
        self._unused.pop(alias.anchor, None)
        if alias.anchor not in self.anchors:
            end = alias.end_mark.index if in_flow else None
            raise self._file.error(
                alias.start_mark.line,
                "YAML takes a leading * for an alias, but no anchor above has this name",
                write_as(
                    self._file.with_quotes(alias.start_mark.index, end),
                    "correct the name, or keep it as text",
                ),
            )

    def _check_limits(self, parent: Any, line: int) -> None:
        self._count += 1
        if self._depth >= MAX_DEPTH:
            raise self._file.error(line, _TOO_DEEP, "look for brackets that are not closed.")
        if self._count > MAX_VALUES:
            raise self._file.error(line, _TOO_MUCH, "shorten it.")
        if isinstance(parent, yaml.MappingNode) and len(parent.value) >= MAX_KEYS:
            raise self._file.error(line, f"a mapping has over {MAX_KEYS} keys", "shorten it.")


class _Expansion:
    """Follows aliases, by which a few lines can stand for billions of values."""

    def __init__(self, file: YamlLines) -> None:
        self._file = file
        self._values = self._characters = 0

    def plain(self, node: yaml.Node, above: tuple[yaml.Node, ...]) -> Any:
        self._check_limits(node, above)
        if isinstance(node, yaml.SequenceNode):
            return [self.plain(item, (*above, node)) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, (*above, node))
        return None if node.tag.endswith(":null") else node.value

    def _mapping(self, node: yaml.MappingNode, above: tuple[yaml.Node, ...]) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self._error(key_node, "a key must be plain text", "put it in quotes.")
            self.plain(key_node, above)
            if (key := key_node.value) in own:
                raise self._repeated(node, key_node)
            own[key] = self.plain(value_node, above)
        parents = own.pop("<<", [])
        inherited: dict[str, Any] = {}
        for parent in parents if isinstance(parents, list) else [parents]:
            if not isinstance(parent, dict):
                raise self._error(node, "`<<` merges only mappings", "write `<<: *ANCHOR`.")
            # Of several, YAML takes the first that has the key.
            inherited |= {key: value for key, value in parent.items() if key not in inherited}
        return inherited | own

    def _repeated(self, mapping: yaml.MappingNode, key: yaml.Node) -> UserError:
        first = next(other for other, _ in mapping.value if other.value == key.value).start_mark
        lines, fix = self._file.lines, "keep one of the two."
        if dash := re.fullmatch(r"( *)- +", lines[first.line][: first.column]):
            line = dash[1] + with_dash(lines[key.start_mark.line])
            fix = write_as(line, "keep one of the two, or start another item")
        return self._error(
            key, f"'{key.value}' is given twice, first in line {first.line + 1}", fix
        )

    def _check_limits(self, node: yaml.Node, above: tuple[yaml.Node, ...]) -> None:
        self._values += 1
        self._characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        if node in above:
            raise self._error(node, "an alias refers to itself", "remove the alias.")
        if len(above) >= MAX_DEPTH:
            raise self._error(node, _TOO_DEEP, "use fewer aliases inside aliases.")
        if self._values > MAX_VALUES or self._characters > MAX_TEXT:
            raise self._error(node, _TOO_MUCH, "shorten it, or use fewer aliases inside aliases.")

    def _error(self, node: yaml.Node, cause: str, fix: str) -> UserError:
        return self._file.error(node.start_mark.line, cause, fix)

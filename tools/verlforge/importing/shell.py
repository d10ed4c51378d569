"""Splits a shell script into the commands that run one after another."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from verlforge.importing.parsers import shell_tree
from verlforge.importing.words import Words

_WRAPPERS = ("sudo", "env", "command", "exec", "time", "nice", "xargs")
_Node = dict[str, Any]


@dataclass(frozen=True)
class Call:
    """One program with its arguments. Nothing is expanded yet."""

    assignments: list[str]
    words: list[str]

    def expanded(self, words: Words) -> tuple[dict[str, str], list[str]]:
        """Returns its own variables and its words, without `sudo` and the like."""
        given = [word for text in self.words for word in words.split(text)]
        env = dict(lenient(words, text).partition("=")[::2] for text in self.assignments)
        while given and posixpath.basename(given[0]) in _WRAPPERS and given[1:2] != ["-v"]:
            del given[0]
            while given and (found := re.fullmatch(r"(?s)(\w+)=(.*)|-[EHr]", given[0])):
                env |= {found[1]: found[2]} if found[1] else {}
                del given[0]
        return env, given

    def roughly(self, words: Words) -> list[str]:
        """Keeps as they are those words whose value only a shell can tell."""
        try:
            return self.expanded(words)[1]
        except ValueError:
            given = [lenient(words, text) for text in self.words]
            return given[1:] if given[:1] and given[0] in _WRAPPERS else given


@dataclass(frozen=True)
class Command:
    text: str
    span: tuple[int, int]
    """Its bytes in the script."""
    after: str
    """What joins it to the command before: `&&` or a line feed."""
    call: Call | None
    """The call, if the command is nothing more than one."""
    calls: list[Call]
    """Every call in it, such as those of a pipeline or a loop."""
    targets: list[str]
    """The words after its redirections."""
    documents: list[str]
    """Its here-documents."""


def lenient(words: Words, text: str) -> str:
    try:
        return words.one(text)
    except ValueError:
        return text


def commands_of(script: str) -> list[Command]:
    """Raises ValueError if the script is not valid."""
    splitter = _Splitter(script.encode())
    statements = shell_tree(script).get("Stmts", [])
    return [command for each in statements for command in splitter.commands(each, "\n")]


@dataclass(frozen=True)
class _Splitter:
    script: bytes

    def commands(self, statement: _Node, after: str) -> Iterator[Command]:
        node = statement.get("Cmd", {})
        is_plain = not (statement.get("Negated") or statement.get("Background"))
        if is_plain and self._operator(node) == "&&":
            yield from self.commands(node["X"], after)
            yield from self.commands(node["Y"], "&&")
            return
        if self._operator(node) == "||" and self._text(node["Y"]) in ("true", ":"):
            if is_plain and self._operator(node["X"].get("Cmd", {})) == "&&":
                *earlier, last = self.commands(node["X"], after)
                yield from [*earlier, replace(last, text=f"{last.text} || true")]
                return
            node = node["X"].get("Cmd", {})
        inner = list(_walk(statement))
        redirections = [each for parent in inner for each in parent.get("Redirs", [])]
        targets = [self._text(each["Word"]) for each in redirections if "Hdoc" not in each]
        documents = [self._text(each["Hdoc"]) for each in redirections if "Hdoc" in each]
        # An unquoted NAME>=1 writes to the file =1.
        is_plain &= not documents and all(re.fullmatch("/dev/null|[12]|=.*", t) for t in targets)
        start = statement["Pos"]["Offset"]
        # A statement's own end includes its semicolon.
        ends = [part["End"]["Offset"] for part in inner if "Parts" in part and "Type" not in part]
        end = statement["End"]["Offset"]
        if "Semicolon" in statement and not statement.get("Background"):
            end = statement["Semicolon"]["Offset"]
        elif documents and node.get("Type") in ("CallExpr", "BinaryCmd"):
            end = max(at for at in ends if b"\n" not in self.script[start:at])
        calls = [call for call in map(self._call, inner) if call]
        call, text = (
            self._call(node) if is_plain else None,
            self.script[start:end].decode().rstrip(),
        )
        yield Command(text, (start, end), after, call, calls, targets, documents)

    def _operator(self, node: _Node) -> str:
        at = node["OpPos"]["Offset"] if node.get("Type") == "BinaryCmd" else len(self.script)
        return self.script[at : at + 2].decode(errors="replace")

    def _call(self, node: _Node) -> Call | None:
        words = list(map(self._text, node.get("Args", [])))
        if node.get("Type") == "DeclClause":
            return Call(words, [node["Variant"]["Value"]])
        if node.get("Type") == "CallExpr":
            return Call(list(map(self._text, node.get("Assigns", []))), words)
        return None

    def _text(self, node: _Node) -> str:
        return self.script[node["Pos"]["Offset"] : node["End"]["Offset"]].decode()


def _walk(node: object) -> Iterator[_Node]:
    if isinstance(node, dict):
        yield node
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _walk(child)

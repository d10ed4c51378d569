"""Removes quotes and expands variables, as Docker does in an instruction and sh in a command."""

import fnmatch
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

_LONGEST = 1 << 20
_VARIABLE = re.compile(r"\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)(:?[-+?]|##?|%%?|//?|(?=\}))")


@dataclass
class Words:
    """Its methods raise ValueError for a text that has no value here."""

    variables: Mapping[str, str]
    escape: str = "\\"
    is_shell: bool = False
    unset: set[str] = field(default_factory=set)
    """The variables that were used with no value and no default."""

    def one(self, text: str) -> str:
        return _limited("".join(piece for piece, _ in self._pieces(text, "")))

    def document(self, text: str) -> str:
        """Expands a here-document, in which quotes are ordinary characters."""
        return _limited("".join(piece for piece, _ in self._pieces(text, "<<")))

    def split(self, text: str) -> list[str]:
        words: list[str] = []
        is_open = False
        for piece, is_quoted in self._pieces(text, ""):
            for part in [piece] if is_quoted else filter(None, re.split(r"(\s+)", piece)):
                if is_quoted or not part.isspace():
                    words.append(_limited(words.pop() + part) if is_open else part)
                is_open = is_quoted or not part.isspace()
        return words

    def unexpanded(self, text: str) -> list[str]:
        """Splits at white space outside quotes and braces, and changes nothing."""
        e = re.escape(self.escape)
        return re.findall(rf"""(?:{e}.|"(?:{e}.|[^"{e}])*"|'[^']*'|\$\{{[^}}]*\}}|\S)+""", text)

    def _pieces(self, text: str, quote: str) -> Iterator[tuple[str, bool]]:
        at = 0
        while at < len(text):
            char, following = text[at], text[at + 1 : at + 2]
            if quote == "'" and char != "'":
                yield char, True
            elif char in "'\"" and quote in ("", char):
                quote = "" if quote else char
                yield "", True
            elif char == self.escape and (not quote or following in (quote, "$", char, "\n")):
                at += 1
                if following != "\n":
                    yield following, True
            elif found := _VARIABLE.match(text, at):
                value, at = self._value(text, found)
                yield value, bool(quote)
            elif text.startswith("${", at) or (
                self.is_shell and re.match(r"`|\$[^\s\"]", text[at:])
            ):
                raise ValueError("only running it would tell the value of one of its words")
            else:
                yield char, bool(quote)
            at += 1
        if quote in ("'", '"'):
            raise ValueError(f"a {quote} is not closed")

    def _value(self, text: str, found: re.Match[str]) -> tuple[str, int]:
        """Also returns the position of the reference's last character."""
        name, operator = found[1] or found[2], found[3] or ""
        value, word, end = self.variables.get(name), "", found.end() - 1
        if found[2]:
            end = _closing_brace(text, found.end())
            word = text[found.end() : end]
        is_set = bool(value) if operator.startswith(":") else value is not None
        if operator.endswith("-") and not is_set:
            return self.one(word), end
        if operator.endswith("+"):
            return self.one(word) if is_set else "", end
        if operator.endswith("?") and not is_set:
            raise ValueError(f"{name} has no value; give it one with --build-arg")
        if value is None:
            self.unset.add(name)
        if operator[:1] in ("#", "%", "/"):
            return _edited(value or "", operator, self.one(word)), end
        return value or "", end


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for brace in re.finditer(r"\$\{|\}", text[start:]):
        depth += -1 if brace[0] == "}" else 1
        if not depth:
            return start + brace.start()
    raise ValueError("a ${ is not closed")


def _edited(value: str, operator: str, pattern: str) -> str:
    if operator[0] == "/":
        old, _, new = pattern.partition("/")
        if re.search(r"[*?\[]", old) or not old:
            raise ValueError("a pattern in ${NAME/OLD/NEW} is not supported")
        return value.replace(old, new, 1 if operator == "/" else -1)
    lengths = range(len(value) + 1)
    for length in lengths if len(operator) == 1 else reversed(lengths):
        cut = length if operator[0] == "#" else len(value) - length
        gone, kept = (value[:cut], value[cut:])[:: 1 if operator[0] == "#" else -1]
        if fnmatch.fnmatchcase(gone, pattern):
            return kept
    return value


def _limited(text: str) -> str:
    if len(text) > _LONGEST:
        raise ValueError(f"a value grows to more than {_LONGEST} characters")
    return text

"""The lines of a YAML file, and the rewritten lines that errors show."""

import re
from pathlib import Path

from verlforge.core.errors import UserError
from verlforge.core.urls import without_credentials

_LONGEST_SHOWN = 500
_SECRET = re.compile(r"""(?i)(password|passwd|secret|token|api_?key)(: +["']?|=["']?)[^\s"'=]+""")
_FLOW_TOKEN = re.compile(
    r""" "(?:[^"\\]|\\.)*" | '[^']*' | [\s\[\]{},:] | \#.*
    | (?P<plain>(?: \[[^\[\]]*\] | \{[^{}]*\} | ,\s*(?=[<>]|[=!~]=) | :(?=\S) | \s(?!\#)
                  | [^\s,\[\]{}:] )+)""",
    re.VERBOSE,
)


class YamlLines:
    """Lines are numbered from 0, as PyYAML's marks are, and an index is a position in `text`."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text, self.lines = path, text, text.split("\n")

    def line_at(self, index: int) -> int:
        return self.text.count("\n", 0, index)

    def rest_of_line(self, index: int) -> str:
        end = self.text.find("\n", index)
        return self.text[index : end if end >= 0 else None]

    def replaced(self, start: int, end: int, new: str) -> str:
        """Returns the line at `start` with the text up to `end` replaced."""
        return self.text[self.text.rfind("\n", 0, start) + 1 : start] + new + self.rest_of_line(end)

    def with_quotes(self, start: int, end: int | None = None) -> str:
        """Returns the line with quotes from `start` to `end`, or else to the line's comment."""
        if end is None:
            end = start + len(without_comment(self.rest_of_line(start)))
        return self.replaced(start, end, quoted(re.sub(r"\n\s*", " ", self.text[start:end])))

    def error(self, line: int, cause: str, fix: str) -> UserError:
        return UserError(f"{self.path}:{line + 1}: {shown(cause)}.", fix)


def write_as(line: str, lead: str = "write that line") -> str:
    """Returns a fix that shows a line with its indentation, so that it can be copied."""
    return f"{lead} like this:\n{shown(line)}"


def shown(text: str) -> str:
    """Hides passwords, and leaves out the middle of a long text."""
    text, half = _SECRET.sub(r"\1\2***", without_credentials(text)), _LONGEST_SHOWN // 2
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:half]} [...] {text[-half:]}"


def quoted(text: str) -> str:
    return "'{}'".format(text.replace("'", "''")) if re.search(r'["\\]', text) else f'"{text}"'


def without_comment(text: str) -> str:
    """Cuts the text at a `# ` that is outside quotes."""
    marks = re.finditer(r""""[^"]*"|'[^']*'|(\s#(\s|$))""", text)
    return text[: next((mark.start() for mark in marks if mark[1]), None)].rstrip()


def with_items_quoted(line: str) -> str:
    """Quotes each item between [] or {} that YAML would split or take for its own syntax."""

    def item(token: re.Match[str]) -> str:
        text = (token["plain"] or "").rstrip()
        if re.search(r"[\[{,?]|^[@%`>|!]|^[*&](?![\w-]+( |$))", text):
            return quoted(text) + token[0][len(text) :]
        return token[0]

    return _FLOW_TOKEN.sub(item, line) if len(line) <= 4 * _LONGEST_SHOWN else line


def with_colon(entry: str) -> str | None:
    """Turns `KEY=VALUE`, `KEY:VALUE`, `KEY VALUE` or `KEY` into a mapping's entry."""
    found = re.fullmatch(r"([\w./-]+)(?:(?: ?[:=] ?| +)(.*))?", entry)
    return f"{found[1]}: {found[2] or ''}".rstrip() if found else None


def with_dash(item: str) -> str:
    return "- " + re.sub(r"^[-*\u2013\u2014\u2022] +|^[-\u2013\u2014]", "", item.strip())


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]

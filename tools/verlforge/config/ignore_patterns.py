"""Patterns that leave files out of a copy. They mean what they mean in a .dockerignore file."""

import posixpath
import re
from collections.abc import Sequence

_TOKEN = re.compile(r"\*\*/|\*\*|\\.|\[(?:\\.|[^\]\\])+\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class IgnorePatterns:
    """A pattern starts at the source's top, the last match decides, and `!` takes a path back."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._rules = [(not text.startswith("!"), _compiled(text)) for text in patterns]
        self.has_exceptions = not all(leaves_out for leaves_out, _ in self._rules)

    def leave_out(self, path: str) -> bool:
        matching = (verdict for verdict, regex in reversed(self._rules) if regex.fullmatch(path))
        return next(matching, False)


def checked_pattern(text: str) -> str:
    _compiled(text)
    return text


def _compiled(text: str) -> re.Pattern[str]:
    path = posixpath.normpath(text.removeprefix("!").strip()).lstrip("/")
    tokens = _TOKEN.findall(re.sub(r"(\*\*/)+", "**/", re.sub(r"\*{3,}", "**", path)))
    problem = f"{text!a} is not a pattern below the source, such as tests or '**/*.log'"
    if path.partition("/")[0] in ("", ".", "..") or {"[", "\\"} & set(tokens):
        raise ValueError(problem)
    try:
        return re.compile("".join(map(_translated, tokens)) + "(/.*)?", re.DOTALL)
    except re.error:
        raise ValueError(problem) from None


def _translated(token: str) -> str:
    if not token.startswith("["):
        return _WILDCARDS.get(token) or re.escape(token[-1])
    members = re.findall(r"\\.|.", token[1:-1], re.DOTALL)
    return "[" + "".join(m if m in ("^", "-") else re.escape(m[-1]) for m in members) + "]"

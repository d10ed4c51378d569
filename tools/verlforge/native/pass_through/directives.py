"""Reduces C, C++, CUDA or HIP code to the directives that decide which files a compiler reads."""

import codecs
import re

_SPLICE = rb"\\[ \t\f\v]*\n"
_COMMENT = rb"/\*.*?(?:\*/|\Z)|//[^\n]*"
_SPACE = rb"(?:[ \t\f\v\0]|(?>/\*.*?\*/))*+"
# Everything that can hide a comment's start or a line's end. An unclosed quote ends with its line.
_TOKEN = b"|".join(
    [
        rb'(?:u8|[uUL])?R"(?P<delimiter>[^\s()\\]{0,16})\(.*?\)(?P=delimiter)"',
        rb"__has_include(?:_next)?\s*\([ \t]*<[^>\n]*>",
        rb"[0-9](?:[eEpP][+-]|'\w|[\w.])*",
        rb"[\w$\x80-\xff]+",
        rb"""[^\w$\x80-\xff"'/\n]+""",
        rb'"(?:[^"\\\n]|\\[^\n])*"?',
        rb"'(?:[^'\\\n]|\\[^\n])*'?",
        _COMMENT,
        rb"/",
    ]
)
_HEADER_NAME = rb"(?:include|include_next|import|embed)" + _SPACE + rb'(?:<[^>\n]*>|"[^"\n]*")'
_LINE = re.compile(
    _SPACE
    + (rb"(?P<directive>(?:#|%:)" + _SPACE + rb"(?=(?P<name>\w*))(?:" + _HEADER_NAME + rb")?)?")
    + (rb"(?:" + _TOKEN + rb")*+\n?"),
    re.DOTALL,
)
_NO_EFFECT = (b"", b"error", b"warning", b"ident")
# The last two decide whether a warning of the preprocessor is an error.
_PRAGMA_WITH_EFFECT = re.compile(
    rb"\b(once|(push|pop)_macro|include_alias|dependency|system_header|diagnostic)\b"
)
_PRAGMA_IN_CODE = re.compile(rb"""(push|pop)_macro|[("]\s*once\s*[)"]""")
# The first two depend on the code around them. Compilers disagree on a backslash in an #include.
_UNSAFE_OUTSIDE_MACROS = re.compile(rb"__LINE__|__COUNTER__|\\")
# The language decides whether trigraphs count, and whether a raw string can touch another literal.
_AMBIGUOUS = re.compile(rb"""\?\?[=/']|["'](?:u8|[uUL])?R"[^\s()\\]{0,16}\(""")
# A raw string undoes its splices.
_SPLICED_RAW_END = re.compile(rb'\)[^\s()\\]{0,16}(?:%s[^\s()\\]{0,16})+"' % _SPLICE)


def directives_of(code: bytes) -> bytes | None:
    """Returns None if the rest of the code might also decide what is read."""
    code = code.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    spliced = re.sub(_SPLICE, b"", code)
    if _AMBIGUOUS.search(spliced) or (b'R"' in spliced and _SPLICED_RAW_END.search(code)):
        return None
    kept = []
    for line in _LINE.finditer(spliced):
        name = line["name"]
        if name is None:
            if _PRAGMA_IN_CODE.search(line[0]):
                return None
        elif _PRAGMA_WITH_EFFECT.search(line[0]) if name == b"pragma" else name not in _NO_EFFECT:
            text = spliced[line.start("directive") : line.end()].rstrip()
            if text.endswith(b"\\") or (name != b"define" and _UNSAFE_OUTSIDE_MACROS.search(text)):
                return None
            kept.append(text + b"\n")
    return b"".join(kept)

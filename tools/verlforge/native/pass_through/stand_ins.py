"""What a build sees in place of a file that it only passes on."""

import contextlib
from collections.abc import Iterator
from urllib.parse import quote

from verlforge.core.errors import UserError
from verlforge.native import shim
from verlforge.native.pass_through.directives import directives_of

MARK = b"verlforge-stand-in-for"
PYTHON = (".py", ".pyi")
COMPILED = (
    *(".c", ".cc", ".cpp", ".cxx", ".cu", ".hip"),
    *(".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tpp"),
)
EXCLUDE_FIX = "leave the file out of `build.pass_through` with an entry '!PATH'."

# The failure also goes to a file, because a build may catch the exception.
_PLACEHOLDER = """\
# coding: latin-1
# This byte is not UTF-8, so that a build which reads the file as text fails: \xff
message = "The build ran {label}, which is not the real file."
with open("{state}/failures", "a") as failures:
    failures.write(message + "\\n")
raise SystemExit(message)
"""


def stand_in(path: str, content: bytes) -> bytes:
    """Returns the content itself if nothing can stand in for it. `path` starts at /build.

    A stand-in names its path. That leads back to the real file from any copy, and keeps gcc's
    `#pragma once` from taking two headers for one.
    """
    label = f"{MARK.decode()} {quote(path.removeprefix('src/'), errors='surrogateescape')}"
    if path.endswith(PYTHON):
        return _PLACEHOLDER.format(label=label, state=shim.STATE).encode("latin-1")
    if (directives := directives_of(content)) is None:
        return content
    # The shim finds these names in comments and code too, and must find the same in both texts.
    tested = set(shim.HAS_INCLUDE.findall(content))
    notes = b"".join(b"/* __has_include(<%s>) */\n" % name for name in sorted(tested))
    reduced = b"/* %s */\n%s%s" % (label.encode(), notes, directives)
    return reduced if set(shim.HAS_INCLUDE.findall(reduced)) == tested else content


@contextlib.contextmanager
def blaming_stand_ins() -> Iterator[None]:
    """Adds to a failed build's error that a stand-in is the cause, or may be."""
    try:
        yield
    except UserError as error:
        if MARK.decode() in error.problem:
            raise UserError(error.problem, EXCLUDE_FIX) from error
        fix = (
            f"{error.fix} If the build itself reads or changes a file that `build.pass_through` "
            f"matches, {EXCLUDE_FIX}"
        )
        raise UserError(error.problem, fix) from error

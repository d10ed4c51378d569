"""What stands in for a file of `build.pass_through`. test_build.py compares it with g++."""

import pytest

from verlforge.native.pass_through.directives import directives_of
from verlforge.native.pass_through.stand_ins import stand_in

INCLUDE = b"#include <a>\n"


@pytest.mark.parametrize(
    ("code", "kept"),
    [
        (b"\xef\xbb\xbf#include <a>\r\nint a;\r#pragma once", INCLUDE + b"#pragma once\n"),
        (b"/* a\n */ #inc\\\nlude <a>\n", INCLUDE),
        (b"int a; /*\n*/ #include <b>\n// \\\n#include <b>\n", b""),
        (b'R"x(\n)"\n#include <b>\n)x"\n' + INCLUDE, INCLUDE),
        (b"1'0; '\"' /*\n#include <b>\n*/\n" + INCLUDE, INCLUDE),
        (b"#error don't /*\n" + INCLUDE, INCLUDE),
        (b"#include <b/*c>\n" + INCLUDE + b"/**/", b"#include <b/*c>\n" + INCLUDE),
        (b'#pragma unroll\n_Pragma("unroll")\n#\n// at once\n', b""),
        (b'_Pragma("once")', None),
        (b'PRAGMA(push_macro("A"))', None),
        (b"#if __LINE__ > 1\n#endif", None),
        (b"#define A \\\\\n\n" + INCLUDE, None),
        (b"??=include <a>", None),
        (b'R"()\\\n")"', None),
    ],
)
def test_only_the_directives_with_an_effect_remain(code, kept):
    assert directives_of(code) == kept


def test_an_edit_between_the_directives_leaves_the_stand_in_as_it_was():
    edited = b"// New\n" + INCLUDE + b"#pragma unroll\nint b;\n"
    assert stand_in("src/a.cu", INCLUDE + b"int a;") == stand_in("src/a.cu", edited)


def test_python_has_a_stand_in_that_cannot_be_read_as_text():
    placeholder = stand_in("src/a.py", b"a")
    assert placeholder == stand_in("src/a.py", b"b")
    compile(placeholder, "a.py", "exec")
    with pytest.raises(UnicodeDecodeError):
        placeholder.decode()

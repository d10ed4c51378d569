"""Instructions and words."""

import contextlib
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verlforge.core.errors import UserError
from verlforge.importing.instructions import read_instructions
from verlforge.importing.settings import literal
from verlforge.importing.words import Words
from verlforge.plan.variables import expand


def read(text):
    return [(each.origin, str(each)) for each in read_instructions(text, "f")]


def test_a_line_continues_past_comments_and_empty_lines():
    text = "from a\r\nRUN\\\r\n  b \\\r\n# c\r\n\r\n d\r\nCOPY --chown=1 e \\\n f \\"
    assert read(text) == [("f:1", "FROM a"), ("f:2", "RUN b  d"), ("f:7", "COPY --chown=1 e  f")]


def test_a_here_document_is_not_read_as_instructions():
    text = "# escape=`\nRUN <<-A cat <<'B'\n\tFROM x\n\tA\n# $y `\nB\nRUN echo '<<C' `\n $((1<<2))"
    first, second = read_instructions(text, "f")
    assert [(each.text, each.expands) for each in first.heredocs] == [
        ("FROM x\n", True),
        ("# $y `\n", False),
    ]
    assert (second.origin, second.value, second.heredocs) == ("f:7", "echo '<<C'  $((1<<2))", [])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('$A "$A" a\\ b', ["1.2", "x", "1.2 x", "a b"]),
        ("'$A' \\$A \"\" $NONE", ["$A", "$A", ""]),
        ("${E:-d} x${E-d} ${NONE:-${V}} ${V:+set}", ["d", "x", "3.12.1", "set"]),
        ("${V%.*} ${V%%.*} ${V#*.} ${V##*.} ${V//./}", ["3.12", "3", "12.1", "1", "3121"]),
    ],
)
def test_words_expand_as_in_a_shell(text, words):
    assert Words({"A": "1.2 x", "E": "", "V": "3.12.1"}).split(text) == words


@given(st.lists(st.text()))
def test_quoted_words_come_back_unchanged(words):
    assert Words({}, is_shell=True).split(shlex.join(words)) == words


@given(st.lists(st.sampled_from(["$", "{", "}", "A", "B", " "])).map("".join))
def test_a_literal_survives_a_stacks_expansion(text):
    assert expand(literal(text, ["A"]), {"A": "1"}, "", bare=True) == text


@given(st.lists(st.sampled_from(["RUN", "ENV", " ", "\n", "\\", "<<", "E", '"', "#", "--", "["])))
def test_any_text_gives_instructions_or_an_error_with_a_fix(pieces):
    with contextlib.suppress(UserError):
        assert all(each.value for each in read_instructions("".join(pieces), "f"))

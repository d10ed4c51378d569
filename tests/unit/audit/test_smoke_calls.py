"""The settings of smoke calls, and the reading of code and start commands."""

import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verlforge.audit.event_loop import unguarded_lines
from verlforge.audit.image import Image
from verlforge.audit.programs import start_command
from verlforge.audit.smoke import shipped_calls
from verlforge.audit.symbols import read_symbols
from verlforge.config.audit import AuditSettings
from verlforge.config.lineage import load_stack_file
from verlforge.core.errors import UserError


def settings(tmp_path, call):
    (tmp_path / "s.yaml").write_text(f"format: 1\naudit:\n  smoke_calls:\n    - {call}\n")
    return load_stack_file(tmp_path / "s.yaml").audit


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("{name: a}", "give the call its `code`"),
        ("{name: a, code: '# Nothing.'}", "give the call its `code`"),
        ("{code: pass}", "name: this key is required"),
        ("{name: a, code: 'def f('}", "line 1 of the code is not Python"),
        ("{name: a, code: pass, skip: true}", "takes only `name`"),
        ("{name: a, code: pass, package: b}", "did you mean 'packages'"),
        ("{name: a, code: pass, packages: 'b c'}", "is not a requirement"),
        ("{name: a, code: pass, packages: 'b[c]'}", "only a name and versions"),
        ("{name: a, code: pass, seconds: 0}", "greater than 0"),
    ],
)
def test_a_wrong_call_is_refused_with_its_line(tmp_path, call, error):
    with pytest.raises(UserError, match=r"s\.yaml:4: audit\.smoke_calls") as raised:
        settings(tmp_path, call)
    assert error in str(raised.value)


@pytest.mark.parametrize("call", ["{name: a, skip: true}", "{name: a, packages: b>1, code: pass}"])
def test_a_call_survives_the_way_to_the_audits_test(tmp_path, call):
    read = settings(tmp_path, call)
    assert read.smoke_calls and AuditSettings.model_validate_json(read.model_dump_json()) == read


def test_each_shipped_call_has_its_own_name_and_packages_and_suits_python_3_8():
    calls = shipped_calls()
    assert len({call.name for call in calls}) == len(calls) > 10
    for call in calls:
        assert call.packages and ast.parse(call.code, feature_version=(3, 8)).body


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ("def f():\n l = asyncio.get_event_loop()\n l.run_until_complete(g())", [2]),
        ("asyncio.get_event_loop().run_forever()", [1]),
        ("def f():\n asyncio.get_event_loop().create_task(g())", []),
        ("async def f():\n asyncio.get_event_loop().run_forever()", []),
        ("try:\n l = asyncio.get_event_loop()\nexcept RuntimeError:\n pass\nl.run_forever()", []),
        ("try:\n asyncio.get_event_loop().run_forever()\nfinally:\n pass", [2]),
        ("own.get_event_loop().run_forever()", []),
        ("def (", []),
    ],
)
def test_only_a_loop_that_is_got_to_be_run_counts(source, lines):
    assert unguarded_lines(source) == lines


@given(st.lists(st.sampled_from(["sh", "-c", "exec ", "a", ""]) | st.text(max_size=8), max_size=4))
def test_a_start_command_is_its_words_or_those_of_its_line(words):
    found, in_shell = start_command(Image(None, {"config": {"Cmd": words}}, [], [], []))
    assert set(found) <= set(words[2].split()) if in_shell else found in (words, [])


@given(st.binary(max_size=200))
def test_a_damaged_library_has_no_symbols(tmp_path_factory, rest):
    (file := tmp_path_factory.mktemp("elf") / "a.so").write_bytes(b"\x7fELF\x02\x01" + rest)
    assert not read_symbols(file).defined

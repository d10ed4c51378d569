"""The copy of our code that keys a native build holds its logic, and none of its prose."""

import ast
import re
import runpy
from pathlib import Path

import pytest

stripped = runpy.run_path("tools/rules/stage_program.py")["stripped"]
SOURCE = '''"""A module."""
def f(path):
    # A comment.
    fix = "do this."
    run(["sh", "-c", "echo a b"]).check(f"{path} is bad", fix)
    raise UserError(f"{path} does not compile", "do that.")
'''
STAGED = [
    *(f"core/{name}.py" for name in ("action", "errors", "files", "process", "host/settings")),
    *("archive/*.py", "sandbox/*.py", "native/*.py", "plan/native_specs.py"),
]


@pytest.mark.parametrize("text", ["A module", "A comment", "do this", "is bad", "not compile"])
def test_other_words_change_nothing(text):
    assert stripped(SOURCE.replace(text, "other words")) == stripped(SOURCE)


@pytest.mark.parametrize(("old", "new"), [("echo a b", "echo a c"), ("{path} is", "{f} is")])
def test_other_logic_does(old, new):
    assert stripped(SOURCE.replace(old, new)) != stripped(SOURCE)


def test_a_worker_still_shows_the_values_and_a_fix():
    names = {"UserError": ValueError}
    exec(stripped(SOURCE.replace("run([", "# ")), names)
    with pytest.raises(ValueError, match=r"a\.cu.*without remote execution"):
        names["f"]("a.cu")


def test_no_sentence_is_left_in_the_native_programs():
    sentences = [
        (file.name, node.value)
        for pattern in STAGED
        for file in Path("tools/verlforge").glob(pattern)
        for node in ast.walk(ast.parse(stripped(file.read_text())))
        if isinstance(node, ast.Constant) and re.search(r"( [a-z]+){3}", str(node.value))
    ]
    # The second is what compilers print, and what we look for.
    allowed = "without remote execution|No space left on device"
    assert [each for each in sentences if not re.search(allowed, each[1])] == []

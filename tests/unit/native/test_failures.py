import json

import pytest

from verlforge.archive.python_layout import PythonLayout
from verlforge.core.errors import UserError
from verlforge.core.process import Result
from verlforge.native.build_root import BuildRoot
from verlforge.native.shard import read_unit
from verlforge.plan.native_specs import Root

UNIT = {
    "command": ["cc"],
    "cwd": "/build/src",
    "env": {},
    "source": "/build/src/a.c",
    "output": "/build/src/a.o",
    "inputs": {"/build/src": "folder", "/build/src/a.c": f"file:{'0' * 64}"},
    "unchecked": [],
}


@pytest.mark.parametrize(
    ("status", "output", "advice"),
    [
        (137, "", "build.memory_gb"),
        (1, "g++: fatal error: Killed signal terminated program cc1plus", "build.memory_gb"),
        (1, "clang++: error: unable to execute command: Killed", "build.memory_gb"),
        (9, "nvcc error   : 'cicc' died due to signal 9 (Kill signal)", "build.memory_gb"),
        (1, "error: command '/usr/bin/gcc' failed with exit code -9", "build.memory_gb"),
        (1, "Killed\n" + "a later job's warning\n" * 200, "build.memory_gb"),
        (1, "a.c:1:1: fatal error: error writing to a.s: No space left on device", "disk is full"),
        (1, "a.c:3:1: error: unknown type\n    3 | Killed x\n", "with a patch"),
        (1, 'a.cu(3): error: undefined\n  fail("out of memory");', "with a patch"),
        (1, "Connection refused", "the caller's fix"),
    ],
)
def test_the_advice_suits_the_cause(private_store, status, output, advice):
    root = BuildRoot(private_store, Root([], None, PythonLayout()), "package.yaml")
    with pytest.raises(UserError) as caught:
        root.check(Result(status, output, ""), "it failed", "the caller's fix")
    assert advice in caught.value.fix and output.partition("\n")[0] in caught.value.problem


@pytest.mark.parametrize(
    "change",
    [
        {"output": "/build/../a.o"},
        {"output": "/usr/a.o"},
        {"command": "cc"},
        {"inputs": {"relative": "folder"}},
        {"inputs": {"/build/../../a": "folder"}},
        {"inputs": {"/build/a": "file:../../a"}},
        {"inputs": {"/build/a": "link:/", "/build/a/b": "folder"}},
    ],
)
def test_a_damaged_record_is_refused(change):
    assert read_unit(json.dumps(UNIT).encode(), "package.yaml").output == UNIT["output"]
    with pytest.raises(UserError, match=r"package\.yaml damaged the record"):
        read_unit(json.dumps(UNIT | change).encode(), "package.yaml")

import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verlforge.audit.references import references_in


def members_used(source):
    found = references_in("import lib\n" + textwrap.dedent(source)).certain
    return {".".join(members) for _, members in (r.target for r in found) if members}


@pytest.mark.parametrize(
    "source",
    [
        "def f():\n  from lib import x",
        "class C:\n  def f(self, a=lib.x): pass",
        "import lib as other\nprint(other.x)",
        "import lib.x as other\nother.y = 1",
        "if kind == lib.x: pass",
        "try: lib.x\nexcept KeyError: pass",
        "lib.x.y = 1",
        "def f(a: lib.x): pass",
    ],
)
def test_a_use_that_would_fail_is_certain(source):
    assert members_used(source) == {"x"}


@pytest.mark.parametrize(
    "source",
    [
        "try: from lib import x\nexcept ImportError: from lib import y",
        "if TYPE_CHECKING: from lib import x",
        "if version >= '2': lib.x\nelse: lib.y",
        "a = lib.x if hasattr(lib, 'x') else None",
        "def f():\n  if not is_npu_available: return\n  lib.x",
        "with contextlib.suppress(ImportError): from lib import x",
        "def f(lib): lib.x",
        "def f():\n  lib = load()\n  lib.x",
        "from __future__ import annotations\ndef f(a: lib.x): pass",
        "from . import x",
        "def f():\n  a: lib.x = 1",
    ],
)
def test_a_foreseen_or_shadowed_use_is_not(source):
    assert members_used(source) - {"annotations"} == set()


@given(
    st.lists(
        st.sampled_from(
            ["import a", "from a import *", "def f():", "if a:", "  ", "\n", "a.b", "(", "\0"]
        )
    )
)
def test_no_source_gives_an_exception(pieces):
    assert references_in("".join(pieces)).imported <= {"a", "aa", "aif", "aimport", "adef", "afrom"}

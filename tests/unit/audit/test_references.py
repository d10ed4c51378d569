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


def calls_with_old(source):
    found = references_in("import lib\n" + source).calls
    return [".".join(call.target[1]) for call in found if "old" in call.arguments.keywords]


@pytest.mark.parametrize(
    ("source", "members"),
    [
        ("from lib import f as g\ng(old=1)", "f"),
        ("from lib import f\nclass C:\n  def f(self): f(old=1)", "f"),
        ("g = lib.f\ng(old=1)", "f"),
        ("try: lib.f(old=1)\nexcept KeyError: pass", "f"),
        ("def g():\n  options = {'old': 1}\n  lib.f(**options)", "f"),
        ("def g():\n  c = lib.C()\n  c.m(old=1)", "C.().m"),
        ("class D(lib.C):\n  def m(self): super().m(old=1)", "C.(super).m"),
        ("class D(lib.C): pass\nD(old=1)", "C.(subclass)"),
    ],
)
def test_a_call_is_followed_to_its_target(source, members):
    assert calls_with_old(source) == [members]


@pytest.mark.parametrize(
    "source",
    [
        "try: lib.f(old=1)\nexcept TypeError: lib.f()",
        "if lib.__version__ < '2': lib.f(old=1)",
        "if 'old' in inspect.signature(lib.f).parameters: lib.f(old=1)",
        "if 'old' in get_func_args(lib.f): lib.f(old=1)",
        "if 'old' not in utils.parameter_names(lib.f): pass\nelse: lib.f(old=1)",
        "if lib_release[:2] == (2, 5): lib.f(old=1)",
        "if parsed.release < (3,): lib.f(old=1)",
        "known = signature(lib.f).parameters\nfits = 'old' in known\nif fits: lib.f(old=1)",
        "def g(self):\n  self.a = parse(lib.__version__) > b\n  if self.a: return\n  lib.f(old=1)",
        "from .flags import LIB_2\nif not LIB_2: lib.f(old=1)",
        "def g():\n  options = {'old': 1}\n  options.pop('old')\n  lib.f(**options)",
        "def g():\n  c = lib.C()\n  c = wrap(c)\n  c.m(old=1)",
        "c = lib.C()\ndef g():\n  global c\n  c = other\nc.m(old=1)",
        "class D(Mixin, lib.C):\n  def m(self): super().m(old=1)",
        "class D(lib.C):\n  def __init__(self, old): pass\nD(old=1)",
        "class D(lib.C):\n  def m(self, old): pass\nD().m(old=1)",
        "a = b\nb = a\na(old=1)",
    ],
)
def test_a_foreseen_or_unclear_call_is_left_out(source):
    assert calls_with_old(source) == []

"""Which calls count as guarded, and which programs they name."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verlforge.audit.call_sites import Reach, parse_module
from verlforge.audit.files import Files
from verlforge.audit.literals import Literals
from verlforge.audit.program_uses import uses_in
from verlforge.audit.python import Distribution
from verlforge.audit.reach import Code

RUN = "subprocess.run(['tool'])"
CERTAIN, CONDITIONAL, GUARDED = Reach.CERTAIN, Reach.CONDITIONAL, Reach.GUARDED


@pytest.fixture
def code_of(tmp_path):
    def code_of(sources):
        for name, text in sources.items():
            (tmp_path / "site/app" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "site/app" / name).write_text(text)
        listed = {f"/site/app/{name}": "" for name in sources}
        app = Distribution("app", "1", "/site/app-1.dist-info", [], listed, [])
        return Code(Files([tmp_path]), SimpleNamespace(sites=["/site"]), app)

    return code_of


def reach(code):
    return max((code.reach(u.path, u.place) for u in uses_in(code, False)), default=GUARDED)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (RUN, CERTAIN),
        (f"try: {RUN}\nexcept OSError: pass", GUARDED),
        (f"try: {RUN}\nexcept OSError: raise NotInstalled()", CERTAIN),
        (f"try: {RUN}\nexcept subprocess.CalledProcessError: pass", CERTAIN),
        (f"try: other()\nexcept ValueError: {RUN}", GUARDED),
        (f"with suppress(FileNotFoundError): {RUN}", GUARDED),
        (f"if shutil.which('tool'): {RUN}", GUARDED),
        (f"if not shutil.which('tool'): return\n{RUN}", GUARDED),
        (f"if not shutil.which('tool'): raise Missing()\n{RUN}", CERTAIN),
        (f"if shutil.which('tool'): {RUN}\nelse: raise Missing()", CERTAIN),
        (f"if sys.platform == 'darwin': {RUN}", GUARDED),
        (f"if os.name == 'nt' or IS_MAC: pass\nelse: {RUN}", CERTAIN),
        (f"if sys.platform != 'win32': raise Wrong()\n{RUN}", GUARDED),
        (f"if sys.platform.startswith('linux'): {RUN}", CERTAIN),
        (f"if _answer is None: {RUN}", CERTAIN),
        (f"if mode == 'fancy': {RUN}", CONDITIONAL),
    ],
)
def test_guards_around_a_call(code_of, body, expected):
    source = "def f():\n  " + body.replace("\n", "\n  ")
    assert reach(code_of({"__init__.py": source})) == expected


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        ("", CERTAIN),
        ("from .part import f", CERTAIN),
        ("from . import part\ndef g(): part.f()", CERTAIN),
        ("from . import part\ndef g(x):\n  if x: part.f()", CONDITIONAL),
        ("from . import part\ntry: part.f()\nexcept Absent: pass", GUARDED),
        ("try: from app.part import f\nexcept ImportError: pass", GUARDED),
        ("if AIX: from . import part as own\ndef g(): own.f()", GUARDED),
    ],
)
def test_guards_around_its_callers_and_its_module(code_of, first, expected):
    assert reach(code_of({"__init__.py": first, "part.py": f"def f(): {RUN}"})) == expected


def test_an_unused_function_of_a_private_module_is_doubtful(code_of):
    sources = {"__init__.py": "from . import _util", "_util.py": f"def f(): {RUN}"}
    assert reach(code_of(sources)) == CONDITIONAL


def test_functions_that_all_call_each_other_are_followed_once_each(code_of):
    calls = "; ".join(f"_f{number}()" for number in range(30))
    source = "".join(f"def _f{number}(): {calls}; {RUN}\n" for number in range(30))
    assert reach(code_of({"__init__.py": source})) < CERTAIN


@pytest.mark.parametrize("name", ["tests/a.py", "a_test.py", "_macos.py", "win32/a.py"])
def test_tests_and_files_for_other_platforms_do_not_count(code_of, name):
    assert reach(code_of({name: RUN})) == GUARDED


@pytest.mark.parametrize(
    ("source", "programs"),
    [
        ("from subprocess import Popen as P\nP(args=('a', x))", ["a"]),
        ("TOOL = 'a'\ndef f(x):\n  c = [TOOL] + x\n  subprocess.call(c)", ["a"]),
        ("def f(cmd='a'): subprocess.run([cmd])", ["a"]),
        ("class A:\n  tool = 'a'\n  def f(self): subprocess.run([self.tool])", ["a"]),
        ("subprocess.run([os.environ.get('A', 'a')])", ["a"]),
        ("subprocess.run(['a.exe' if WINDOWS else 'a'])", ["a"]),
        ("subprocess.run('a -b'.split())", ["a"]),
        ("os.system(f'X=1 a {x}')", ["a"]),
        ("os.system('a %s' % x)", ["a"]),
        ("from torch.utils import cpp_extension\ncpp_extension.load('x')", ["ninja", "c++"]),
        ("def f(cmd): subprocess.run([cmd])", []),
        ("os.system(f'a{x} b')", []),
        ("os.system('a || true')", []),
        ("subprocess.run([sys.executable])", []),
        ("subprocess.run(['nvidia-smi'])", []),
    ],
)
def test_programs_are_named_only_where_the_text_says_which(code_of, source, programs):
    uses = uses_in(code_of({"__init__.py": source}), False)
    assert [program for use in uses for program in use.choices] == programs


EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "'x'", "None", "self.a", "f'{a} x'", "IS_MAC", "[]", "*a"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(["[{}, {}]", "({} + {})", "({} or {})", "getenv({}, {})", "{{{}: {}}}[a]"]),
        inner,
        inner,
    ),
)
FORMS = ["a = {}", "b, c = {}", "f({})", "if {}: raise E", "for a in {}: f(b)", "def g(a={}): f(a)"]


@given(st.lists(st.builds(str.format, st.sampled_from(FORMS), EXPRESSIONS), max_size=6))
def test_any_code_gives_names_that_it_contains(lines):
    module = parse_module("\n".join(lines).encode())
    for call, place in module.calls:
        names = Literals(module).of(call.args[0], place)
        assert all(set(name.text) <= set("x ?") for name in names)

"""What YAML would read otherwise than it was meant is refused, with the line as it should be."""

import re

import pytest
import yaml
from hypothesis import given, seed
from hypothesis import strategies as st

from verlforge.config.recipe import Recipe
from verlforge.config.stack import StackFile
from verlforge.config.suites import Catalog
from verlforge.config.verl_config import load_config
from verlforge.config.yaml_file import load_yaml, position_of
from verlforge.config.yaml_text import parse_yaml
from verlforge.core.errors import UserError

STACK = "format: 1\n"
RECIPE = "format: 1\nsource: {sdist: a==1}\n"
PREPARE = RECIPE + "build:\n  prepare:\n"
SUITES = "format: 1\nimages: {cpu: a}\n"
CONFIG = "verl_config:\n"
_MODELS = {RECIPE: Recipe, SUITES: Catalog, STACK: StackFile}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("misread") / "f.yaml"


@pytest.fixture(scope="module")
def load(file):
    def load(text):
        file.write_bytes(text.encode())
        text = text.replace("\r", "")
        model = next((model for head, model in _MODELS.items() if text.startswith(head)), None)
        return load_yaml(file, model, "the manual") if model else load_config(file)

    return load


def refusal(load, text):
    with pytest.raises(UserError) as caught:
        load(text)
    return caught.value


# The line before the arrow is the faulty one, and the text after it is how it should be written.
CORRECTIONS = [
    (PREPARE + '    - ! grep -q BAD setup.py→    - "! grep -q BAD setup.py"', "for a tag"),
    (PREPARE + '    - ! [ -f a ]  # Why.→    - "! [ -f a ]"  # Why.', "for a tag"),
    (PREPARE + """    - ! "$CC" -v→    - '! "$CC" -v'""", "starts with !"),
    (STACK + 'cmd: [a, !b c]→cmd: [a, "!b c"]', "for a tag"),
    (CONFIG + '  repo_tag: !x y→  repo_tag: "!x y"\n  repo_url: u', "for a tag"),
    (STACK + 'description: &more to come→description: "&more to come"', "an anchor"),
    (PREPARE + '    - &>log make→    - "&>log make"', "starts with &"),
    (STACK + 'layers:\n  a:\n    - *cuda*→    - "*cuda*"', r"starts with \*"),
    (STACK + 'layers: {a: [*cuda, b]}→layers: {a: ["*cuda", b]}', "for an alias"),
    (STACK + 'layers: {a: [*cuda*, b?]}→layers: {a: ["*cuda*", "b?"]}', "needs quotes"),
    (PREPARE + """    - echo "a # b" > c→    - 'echo "a # b" > c'""", "cut this value short"),
    (PREPARE + """    - sed -i's/ #a//' b  # Why.→    - "sed -i's/ #a//' b"  # Why.""", "cut this"),
    (STACK + 'description: Build #5→description: "Build #5"', "cut this value short"),
    (STACK + 'notice: #1 is slow→notice: "#1 is slow"', "cut this value short"),
    (STACK + 'env:\n  COLOR: #fff→  COLOR: "#fff"', "for a comment"),
    (STACK + "wheels:\n- git+https://h/a #egg=a→- git+https://h/a#egg=a", "cut this value short"),
    (STACK + 'cmd: [ls, ~]→cmd: [ls, "~"]', "reads ~ as no value"),
    (STACK + 'env:\n  A: null→  A: "null"', "reads null as no value"),
    (RECIPE + 'edits:\n- file: a\n  old: b\n  new: NULL→  new: "NULL"', "reads NULL as no value"),
    (PREPARE + '    - echo note: done→    - "echo note: done"', "a colon before a space"),
    (STACK + 'description: Ours: fast→description: "Ours: fast"\nvendor: cpu', "a colon before"),
    (PREPARE + '    - [ -f a ]→    - "[ -f a ]"', r"starts with \["),
    (PREPARE + '    - [ -f a ] && [ -f b ]→    - "[ -f a ] && [ -f b ]"', r"starts with \["),
    (PREPARE + """    - "$CC" -o "a"→    - '"$CC" -o "a"'""", 'starts with "'),
    (PREPARE + """    - "echo "a b""→    - 'echo "a b"'""", "ends it early"),
    (PREPARE + r"""    - "grep \d a"→    - 'grep \d a'""", "starts an escape"),
    (STACK + 'wheels: [a, ray[default]]→wheels: [a, "ray[default]"]\ndebs: [git]', "needs quotes"),
    (STACK + 'wheels: [\n  a,\n  ray[a,b]>=2,<3,→  "ray[a,b]>=2,<3",\n]', "needs quotes"),
    (STACK + 'wheels: [numpy>=1,<3, b]→wheels: ["numpy>=1,<3", b]', "every comma"),
    (STACK + 'conda: [numpy>=1, !=2]→conda: ["numpy>=1, !=2"]', "needs quotes"),
    (STACK + 'conda: [a>=1,!=2, b]→conda: ["a>=1,!=2", b]', "every comma"),
    (STACK + 'env: {A: ${B}/c}→env: {A: "${B}/c"}', "needs quotes"),
    (STACK + 'cmd: [run, --gpus=0,1,2]→cmd: [run, "--gpus=0,1,2"]', "every comma"),
    (STACK + 'env: {A: 0,1,2, B: c}→env: {A: "0,1,2", B: c}', "a key that has no value"),
    (CONFIG + "  {test_dir:mine}→  {test_dir: mine}", "a key that has no value"),
    (STACK + "wheels: [a, b→wheels: [a, b]\ndebs: [git]\nvendor: cpu", "not closed"),
    (STACK + 'notice: "a→notice: "a"\nvendor: cpu\nworkdir: "/b"', "not closed"),
    (STACK + 'notice: "a→notice: "a"\nvendor: cpu\n', "not closed"),
    (STACK + "wheels: [\n  a→  a,\n  b\n]", "a comma is missing"),
    (STACK + 'wheels: ["a" "b"]→wheels: ["a", "b"]', "a comma is missing"),
    (STACK + "wheels:\n  - a\n    b→  - b\n  - c", "has no dash"),
    (STACK + "conda:\n  - numpy\n      scipy→  - scipy", "has no dash"),
    (PREPARE + "    - make all\n      make install→    - make install", "has no dash"),
    (CONFIG + "  env_vars:\n    - A=1\n      B=2→    - B=2", "has no dash"),
    (STACK + "wheels:\n  - a\n  b→  - b\n  - c", "must start with a dash"),
    (STACK + "wheels:\n  - a\n  -b→  - b\ndebs: [git]", "must start with a dash"),
    (STACK + "wheels:\n  a→  - a\n  - b", "expected a list"),
    (STACK + 'debs: git→debs: ["git"]', "expected a list"),
    (PREPARE + "    - make all\n     - make install→    - make install", "indented more"),
    (STACK + "wheels:\n  - a\n - b→  - b\n  - c", "indentation"),
    (STACK + "env:\n  A: a\n    B: b→  B: b\n  C: c", "indentation"),
    (STACK + "env:\n  A: a\n\tB: b→  B: b", "not tabs"),
    (STACK + "env:\n  A=a→  A: a\n  B: b", "a colon and a space"),
    (STACK + "env:\n  - A=a→  A: a", "expected `key: value`"),
    (STACK + "vendor:cpu→vendor: cpu\ndebs: [git]", "a colon and a space"),
    (STACK + "debs→debs:\n  - git", "a colon and a space"),
    (
        RECIPE + "edits:\n- file: a\n  old: b\n  new: c\n  file: d→- file: d\n  old: e\n  new: f",
        "twice",
    ),
]


@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize(("case", "cause"), CORRECTIONS, ids=lambda text: text[-40:])
def test_an_error_shows_the_line_as_it_should_be_and_that_line_works(load, case, cause, newline):
    before, after = case.split("→")
    right, _, below = after.partition("\n")
    above, _, _ = before.rpartition("\n")
    error = refusal(load, f"{before}\n{below}".replace("\n", newline))
    assert re.search(rf"f\.yaml:{before.count('\n') + 1}: .*{cause}", error.problem), error
    assert error.fix.endswith(f"like this:\n{right}"), error
    assert load(f"{above}\n{after}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STACK + "debs:\n<<<<<<< HEAD\n- a\n=======\n- b\n>>>>>>> x", ":3: .*merge conflict"),
        (CONFIG + "  test_dir: a\n=======\n", ":3: .*merge conflict"),
        (SUITES + "```\n", ":3: this line is Markdown"),
        (SUITES + "---\nfiles: {}", ":3: this `---` starts a second"),
        (PREPARE + "    - make \\\n        all", ":5: .*backslash would escape a space"),
        (PREPARE + "    - >-\n      make \\\n      all", ":6: .*backslash would escape a space"),
        (STACK + 'env: {A: "a\\0b"}', ":2: .*a NUL"),
        (SUITES + "repo_tag: a\0b", ":3: this line has a NUL"),
        (PREPARE + '    - "grep \\bword"', ":5: .*a backspace"),
        (STACK + 'notice: "\\ud800"', ":2: .*half of a character"),
        (STACK + 'notice: "\\UFFFFFFFF"', ":2: .*stands for no character"),
        (STACK + "notice: a\u2028 b", r":2: .*U\+2028"),
        (STACK + "workdir: ~", ":2: .*not as the home folder"),
        (STACK + "debs:\n  - git\n  -\n", ":4: debs: there is no value here"),
        (STACK + "labels:\n  a:\n", ':3: labels.a: there is no value here.* write ""'),
        (SUITES + "files:\n  a.py:\n", ":4: files.a.py: there is no value here.* write {}"),
        (SUITES + "files:\n  a.py: {slow}", ':4: .*"slow" is read as a key that has no value'),
        (CONFIG + "  test_dir: a\nenv_vars: [A=1]", ":3: env_vars: .*belongs under `verl_config`"),
        (STACK + "files:\n  /etc/a: x\n  /etc//a: y", ":4: files./etc//a: .*the same as '/etc/a'"),
        (STACK + "links:\n  /a/: x\n  /a: y", ":4: links./a: .*the same as '/a/'"),
        (SUITES + "files:\n  ./a.py: {}\n  a.py: {}", ":5: files.a.py: .*the same as './a.py'"),
        (RECIPE + "patches: [a/../../b]", ":3: .*not a relative path"),
        (RECIPE + "patches: [/a]", ":3: .*not a relative path"),
        (RECIPE + "patches: [a:b]", ":3: .*Bazel cannot name 'a:b'"),
        (RECIPE + "patches: [a\\b]", ":3: .*separate folders with /"),
        (STACK + f"wheels: ['a; {'(' * 5000}']", ":2: .*is not a requirement"),
    ],
    ids=lambda text: ascii(text[-30:]),
)
def test_an_error_names_the_line_and_the_cause(load, text, message):
    assert re.search(rf"f\.yaml{message}", refusal(load, text).problem)


@pytest.mark.parametrize(
    "text",
    [
        "a: !!str 3.10",
        "a: &x b\nc: *x",
        "a: &unused {b: c}",
        "reason: It's slow.  # See Bob's note.",
        "debs:\n- git #comment\n- a #12",
        "debs: [a,b, c]\ncmd: [a,b]",
        "reason: One sentence\n  on two lines.",
        "prepare:\n- echo 'a' b # It's fine.",
        "prepare:\n- cmake -S .\n  -B build &&\n  make\n- echo a\n    b",
        "prepare:\n- |\n  make \\\n    all\n  ======= # b\n- echo a#b",
        "---\na: b\n...\n",
    ],
)
def test_yaml_that_means_what_it_says_is_read(file, text):
    file.write_text(text)
    assert parse_yaml(file, "")[0] == yaml.safe_load(text)


@seed(1)
@given(
    st.lists(st.lists(st.sampled_from(["make", "-", "x" * 30, "a#b"]), min_size=1).map(" ".join))
)
def test_commands_that_a_yaml_writer_wrapped_read_back(load, commands):
    text = RECIPE + yaml.safe_dump({"build": {"prepare": commands}})
    assert load(text).build.prepare == commands


@seed(1)
@given(st.lists(st.sampled_from([*"!&*[]{},:|>%@`~-?\\ ", "a", "b c", "null"])).map("".join))
def test_an_unquoted_command_is_read_as_typed_or_refused(load, typed):
    typed = f"{typed.strip()} end".strip()
    try:
        assert load(f"{PREPARE}    - {typed}\n").build.prepare == [typed]
    except UserError as error:
        assert "f.yaml:" in error.problem


@pytest.mark.parametrize(
    "line", ["env: {DB_PASSWORD: !hunter2}", "wheels: [a[b] @ https://u:hunter2@h/a.whl]"]
)
def test_a_rewritten_line_shows_no_password(load, line):
    error = refusal(load, STACK + line)
    assert "***" in error.fix
    assert "hunter2" not in str(error)


def test_paths_are_read_as_people_type_them(load):
    patches = "patches: [./patches/a.patch, patches//my fix.patch, .b..c]"
    assert load(RECIPE + patches).patches == ["patches/a.patch", "patches/my fix.patch", ".b..c"]
    assert list(load(SUITES + "files: {./a//b.py: {}}").files) == ["a/b.py"]


@pytest.mark.parametrize(("typed", "read"), [("src/", "src/"), ("./src/", "src")])
def test_a_path_that_locks_have_a_digest_of_keeps_its_spelling(load, typed, read):
    recipe = load(f"{RECIPE}requires_file: {typed}")
    assert recipe.requires_file == read


@pytest.mark.parametrize("head", [STACK, CONFIG])
def test_a_mapping_with_too_many_keys_is_refused_at_the_limit(load, head):
    error = refusal(load, head + "".join(f"k{n}: v\n" for n in range(40_000)))
    assert error.problem.endswith("f.yaml:10001: a mapping has over 10000 keys.")


def test_only_the_first_errors_are_shown(load):
    lines = refusal(load, STACK + "prune:\n" + "- {x: y}\n" * 500).problem.splitlines()
    assert len(lines) == 21
    assert lines[-1].endswith("f.yaml has 480 more errors.")


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (["A=x", *["A=$A${A}"] * 60], ":20: .*A expands to more than 128 KiB"),
        (["PATH=$PATH:$PATH"] * 60, ":11: .*PATH expands to more than 128 KiB"),
        (["A=x", *["A=$A$A"] * 16, *(f"B{n}=$A" for n in range(20))], ":35: .*more than 1 MiB"),
    ],
)
def test_variables_that_grow_without_bound_are_refused(load, variables, message):
    text = CONFIG + "  env_vars:\n" + "".join(f"  - {line}\n" for line in variables)
    assert re.search(message, refusal(load, text).problem)


def test_a_merged_key_has_the_line_where_it_is_written(file):
    file.write_text("a: &a\n  k: v\nb:\n  <<: *a\n")
    assert position_of(file, ["b", "k"]) == f"{file}:2"

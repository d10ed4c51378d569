from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.packages import locked
from verlforge.config.definition import load_definition
from verlforge.config.source_set import SourceSet
from verlforge.config.stack import Stack
from verlforge.config.suites import load_catalog
from verlforge.config.yaml_file import load_yaml
from verlforge.core.errors import UserError
from verlforge.core.lockfile import Lock, write_lock

STACK = """\
format: 1
vendor: cuda
architectures: [sm_90, sm_100]
apt:
  suites: [trixie]
wheels:
  - b
  - a==1.0
"""
RECIPE = """\
format: 1
source: {sdist: My_Pkg==2.0}
build: {wheels: [setuptools], env: {A: common, B: common}}
vendors:
  cuda: {build: {wheels: [torch], env: {B: "${ARCHITECTURE_VERSIONS}"}}}
  rocm: {build: {wheels: [other]}}
"""
STACK_FILE = Path("images/s/stack.yaml")
RECIPE_FILE = Path("third_party/pkg/package.yaml")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file, text in ((STACK_FILE, STACK), (RECIPE_FILE, RECIPE)):
        file.parent.mkdir(parents=True)
        file.write_text(text)


def load(text):
    STACK_FILE.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_definition("s")


def lock(text):
    definition = load(text)
    source = locked("my-pkg", "sdist", "2.0")
    sets = {"image": [locked("a"), source], "build:my-pkg": [source]}
    write_lock(definition.lock_file, Lock(definition.requested(), sets))
    return definition


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STACK + "weels: []", ":9: weels: unknown key; did you mean 'wheels'"),
        (STACK + "wheels: []", ":9: 'wheels' is given twice"),
        (STACK + "  - a=1", ":9: wheels: 'a=1' is not a requirement"),
        (STACK + "debs: git", ":9: debs: expected a list"),
        (STACK + "debs: [git curl]", ":9: debs: 'git curl' is not a deb's NAME"),
        (STACK + "env:\n\tA: b", r":10: not valid YAML.*not tabs"),
        (STACK + "env: {A: \u201cb\u201d}", r":9: .* has the typographic character U\+201C"),
        (STACK.replace("vendor: ", "vendor:\u00a0"), ":2: there is a no-break space"),
        (STACK + "workdir: here", ":9: workdir: 'here' is not an absolute path"),
        (STACK + "native: [pgk]", ": native: there is no third_party/pgk/package.yaml"),
        (STACK.replace("sm_90", "gfx942"), r":1: .*needs `architectures` such as \[sm_90\]"),
        (STACK.replace("format: 1", "format: 2"), ":1: format: this release reads format 1"),
        ("", ":1: format: this key is required"),
        (STACK + "  - https://u:secret@h/a-1-py3-none-any.whl", ":9: .* hold no credentials"),
        (STACK + "  - b @ https://h/a-1-py3-none-any.whl", ":9: .* that of a wheel of a"),
        (STACK + "  - a @ https://h/a.zip", ":9: wheels: 'a.zip' is not the name of a wheel"),
        (STACK + "base: {image: 'h/Name:1'}", ":9: base.image: 'h/Name:1' is not an image"),
        (STACK + "base: {image: a, python: /p}\nconda: [b]", ":1: .*`conda` brings a Python"),
        ("format: 1\nvendor: cpu\nbase: {image: a}\ndebs: [git]", ":1: .*`apt` is required"),
        ("format: 1\nextends: s", ": extends: s leads back here"),
        ("format: 1\nextends: t", ": extends: t is not a stack"),
        (b"vendor: \xe9", " is not UTF-8 text"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_cause(text, message):
    with pytest.raises(UserError, match=f"images/s/stack.yaml{message}"):
        load(text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_files_read_the_same(encoding):
    assert load(STACK.replace("\n", "\r\n").encode(encoding)) == load(STACK)


def test_values_stay_as_they_were_typed():
    env = load(STACK + "debs:\nenv: {A: 3.10, B: TRUE, C: 007, D: no}").stack.env
    assert env == {"A": "3.10", "B": "TRUE", "C": "007", "D": "no"}


@given(st.integers(0, len(STACK)), st.text(":-[]{}&*!|>'\"#%@? \n\tab1<~", max_size=6))
def test_no_typo_gives_a_traceback(tmp_path_factory, position, typo):
    file = tmp_path_factory.mktemp("typo") / "stack.yaml"
    file.write_text(STACK[:position] + typo + STACK[position:])
    try:
        assert load_yaml(file, Stack, "the manual").format == 1
    except UserError as error:
        assert str(file) in error.problem


def test_an_outdated_lock_names_the_part_and_the_command():
    lock(STACK)
    with pytest.raises(UserError, match=r"out of date because `wheels` changed.\n.*:lock -- s`"):
        load(STACK + "  - c").current_lock()


def test_a_changed_recipe_makes_the_lock_out_of_date():
    lock(STACK + "native: [pkg]")
    RECIPE_FILE.write_text(RECIPE.replace("2.0", "2.1"))
    with pytest.raises(UserError, match="because `third_party/pkg` changed"):
        load_definition("s").current_lock()


def test_edits_that_resolve_nothing_keep_the_lock_current():
    before = lock(STACK).current_lock()
    edited = STACK.replace("  - b\n", "") + "  - b  # moved\nenv: {A: b}\nworkdir: /w"
    assert load(edited.replace("sm_90, ", "")).current_lock() == before


def installing(*commands):
    RECIPE_FILE.write_text(RECIPE.replace("{wheels: [se", f"{{install: {[*commands]}, wheels: [se"))
    return load(STACK + "native: [pkg]")


@pytest.mark.parametrize(
    ("before", "after"),
    [([], ["make"]), (["make"], []), (["a", "b"], ["b", "a"]), (["a"], ["a", "a"])],
)
def test_changed_install_commands_make_the_lock_out_of_date(before, after):
    installing(*before)
    lock(STACK + "native: [pkg]").current_lock()
    with pytest.raises(UserError, match=r"because `third_party/pkg:build\.install` changed"):
        installing(*after).current_lock()


def test_a_lock_that_does_not_record_the_install_commands_stays_current():
    definition = installing("make")
    older = {key: value for key, value in definition.requested().items() if "install" not in key}
    write_lock(definition.lock_file, Lock(older, {}))
    assert installing("make", "make install").current_lock().requested == older


@pytest.mark.parametrize("number", ["inf", ".inf", "-inf", "nan", "1e30", "1e999", "9" * 30, "-1"])
def test_a_number_that_bazel_cannot_hold_is_refused_with_its_line(number):
    for key in ("max_size_gb", "max_layers"):
        with pytest.raises(UserError, match=f"stack.yaml:10: audit.{key}: "):
            load(STACK + f"audit:\n  {key}: {number}")
    for key in ("memory_gb", "shards", "record_jobs"):
        RECIPE_FILE.write_text(f"format: 1\nsource: {{sdist: a==1}}\nbuild:\n  {key}: {number}")
        with pytest.raises(UserError, match=f"package.yaml:4: build.{key}: "):
            load(STACK + "native: [pkg]")
    for key in ("memory_gb", "cpus", "gpus", "cases"):
        images = "images: {cpu: a, rocm: a, cuda: a}"
        Path("suites.yaml").write_text(f"format: 1\n{images}\nfiles:\n  a.py: {{{key}: {number}}}")
        with pytest.raises(UserError, match=f"suites.yaml:4: files.a.py.{key}: "):
            load_catalog(Path("suites.yaml"))


def test_only_inherited_waivers_are_optional():
    waivers = "audit: {waivers: [{check: budget, package: a, match: b, reason: c}]}\n"
    load(STACK + waivers)
    (variant := Path("images/v/stack.yaml")).parent.mkdir()
    variant.write_text("format: 1\nextends: s\n" + waivers)
    assert [w.optional for w in load_definition("v").stack.audit.waivers] == [True, False]


def test_a_variant_shares_the_lock_until_it_adds_to_what_is_locked():
    base = lock(STACK + "env: {A: a, B: b}")
    (variant := Path("images/v/stack.yaml")).parent.mkdir()
    variant.write_text("format: 1\nextends: s\narchitectures: [sm_120]\nenv: {B: new}")
    definition = load_definition("v")
    assert definition.stack.architectures == ["sm_120"]
    assert definition.stack.env == {"A": "a", "B": "new"}
    assert definition.current_lock() == base.current_lock()
    variant.write_text("format: 1\nextends: s\nwheels: [c]")
    definition = load_definition("v")
    assert definition.stack.wheels == ["b", "a==1.0", "c"]
    assert definition.lock_file == Path("images/v/lock.json")
    variant.write_text("format: 1\nextends: s\narchitectures: [gfx942]")
    with pytest.raises(UserError, match=r"images/v/stack\.yaml: vendor cuda needs"):
        load_definition("v")


def test_an_upstream_file_applies_only_under_its_config_and_to_variants_too():
    default = lock(STACK + "native: [pkg]")
    RECIPE_FILE.with_name("git.yaml").write_text(RECIPE.replace("2.0", "3.0"))
    STACK_FILE.with_name("stack.upstream.yaml").write_text(
        "format: 1\nextends: s\nnative: [pkg/git]"
    )
    (variant := Path("images/v/stack.yaml")).parent.mkdir()
    variant.write_text("format: 1\nextends: s")
    assert load_definition("v").current_lock() == default.current_lock()
    upstream = load_definition("v", SourceSet.UPSTREAM)
    assert upstream.recipes["pkg"].source.version == "3.0"
    with pytest.raises(UserError, match=r"upstream //tools:lock -- all`.*s/lock\.upstream\.json"):
        upstream.current_lock()
    variant.rename(variant.with_name("stack.upstream.yaml"))
    with pytest.raises(UserError, match="add --config=upstream"):
        load_definition("v")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("git: https://h/r, project: a==1", "`git` and `revision` go together"),
        ("git: https://h/r, revision: v1", "give `project`"),
        ("git: https://h/r, revision: --upload-pack=x, project: a==1", "is not a tag"),
        ("git: 'ext::sh', revision: v1, project: a==1", "is not a repository's URL"),
        ("git: https://token@h/r, revision: v1, project: a==1", "hold no credentials"),
        ("sdist: a==1, folder: src", "give one of"),
    ],
)
def test_a_source_must_be_whole_and_plain(source, message):
    RECIPE_FILE.write_text(f"format: 1\nsource: {{{source}}}")
    with pytest.raises(UserError, match=f"package.yaml:2: source.*{message}"):
        load(STACK + "native: [pkg]")


def test_the_vendors_settings_are_merged_into_the_recipe():
    build = load(STACK + "native: [pkg]").recipes["pkg"].build
    assert build.env == {"A": "common", "B": "${ARCHITECTURE_VERSIONS}"}
    assert build.wheels == ["setuptools", "torch"]


def test_a_package_of_native_if_locked_counts_once_it_is_locked():
    def locked_recipes():
        definition = load(STACK + "native_if_locked: [pkg]")
        return list(definition.as_locked(definition.current_lock()).recipes)

    lock(STACK)
    assert locked_recipes() == []
    with pytest.raises(UserError, match="because `third_party/pkg` changed"):
        load(STACK + "native_if_locked: [pkg]\nnative: [pkg]").current_lock()
    lock(STACK + "native_if_locked: [pkg]")
    assert locked_recipes() == ["pkg"]
    RECIPE_FILE.write_text(RECIPE.replace("2.0", "3.0"))
    with pytest.raises(UserError, match="because `third_party/pkg` changed"):
        locked_recipes()

"""The `include` key of stacks and recipes."""

import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from verlforge.config import includes, workspace
from verlforge.config.definition import load_definition
from verlforge.config.lineage import load_stack_file
from verlforge.core.errors import UserError
from verlforge.core.lockfile import Lock

STACK = "format: 1\nvendor: cpu\napt: {suites: [trixie]}\n"
OURS = "images/s/stack.yaml"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files, folder="."):
    for name, text in files.items():
        (file := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)


def test_included_settings_lie_beneath_those_of_the_stack():
    write(
        {
            OURS: "format: 1\ninclude: [../shared/a.yaml]\nwheels: [own]\nenv: {B: own}\ncmd: [c]",
            "images/shared/a.yaml": "format: 1\ninclude: [b.yaml]\nwheels: [a]\nenv: {A: a, B: a}",
            "images/shared/b.yaml": STACK + "wheels: [b]\nenv: {A: b}\ncmd: [b]",
        }
    )
    stack = load_definition("s").stack
    assert (stack.vendor, stack.wheels, stack.cmd) == ("cpu", ["b", "a", "own"], ["c"])
    assert list(stack.env.items()) == [("A", "a"), ("B", "own")]


def test_an_included_locked_key_gives_a_variant_a_lock_of_its_own():
    write({OURS: STACK, "images/v/stack.yaml": "format: 1\nextends: s\ninclude: [more.yaml]"})
    for keys, owner in (("env: {A: a}", "s"), ("wheels: [a]", "v")):
        write({"images/v/more.yaml": f"format: 1\n{keys}"})
        assert load_definition("v").lock_file == Path(f"images/{owner}/lock.json")


def test_a_recipe_is_the_same_with_its_settings_moved_to_an_included_file():
    head = "format: 1\nsource: {sdist: a==1}\n"
    shared = "build: {debs: [git], shards: 2}\nvendors: {cpu: {build: {debs: [make]}}}\n"
    write({OURS: STACK + "native: [a]", "third_party/a/package.yaml": head + shared})
    before = load_definition("s")
    write(
        {
            "third_party/a/package.yaml": head + "include: [../shared/x.yaml]",
            "third_party/shared/x.yaml": "format: 1\n" + shared,
        }
    )
    assert load_definition("s") == before
    assert before.recipes["a"].build.debs == ["git", "make"]
    write({"third_party/shared/x.yaml": head})
    with pytest.raises(UserError, match=r"^third_party/shared/x\.yaml:2: source: an included file"):
        load_definition("s")


@pytest.mark.parametrize(
    ("path", "included", "message"),
    [
        ("a.yaml", "format: 1\n\nweels: []", "images/s/a.yaml:3: weels: unknown key"),
        ("a.yaml", "wheels: []", "images/s/a.yaml:1: format: this key is required"),
        ("a.yaml", "format: 1\nextends: s", "images/s/a.yaml:2: extends: an included file cannot"),
        ("a.yaml", "format: 1\ninclude: [a.yaml]", "images/s/a.yaml:2: include: a.yaml makes a cy"),
        ("a.yaml", "format: 1\ninclude: [stack.yaml]", "images/s/a.yaml:2: .* makes a cycle"),
        ("a.yaml", "format: 1\narchitectures: [sm_90]", f"{OURS}: vendor cpu takes no"),
        ("b.yaml", "", f"{OURS}:5: include: b.yaml: there is no file images/s/b.yaml"),
        ("../../a.yaml", "", f"{OURS}:5: .* is outside images/ and third_party/"),
        ("/a.yaml", "", f"{OURS}:5: include: '/a.yaml' is not a relative path"),
    ],
)
def test_an_error_names_the_file_and_the_line(path, included, message):
    write({OURS: STACK + f"include:\n  - {path}", "images/s/a.yaml": included})
    with pytest.raises(UserError, match=f"^{message}"):
        load_definition("s")


def test_a_stack_file_for_the_audit_command_may_lie_anywhere(tmp_path):
    waiver = "{check: budget, package: a, match: b, reason: c}"
    write(
        {
            "x/mine.yaml": "format: 1\ninclude: [../team.yaml]",
            "team.yaml": f"format: 1\naudit: {{waivers: [{waiver}]}}",
        }
    )
    [found] = load_stack_file(tmp_path / "x/mine.yaml").audit.waivers
    assert (found.match, found.optional) == (("b",), False)


@pytest.mark.parametrize(
    ("users_file", "users_copy_gets"),
    [("other/a.yaml", "ours"), ("shared/b.yaml", "ours"), ("shared/a.yaml", "theirs")],
)
def test_a_users_files_never_shadow_ours(tmp_path, monkeypatch, users_file, users_copy_gets):
    stack, shared = STACK + "include: [../shared/a.yaml]", "format: 1\ndescription: "
    write({OURS: stack, "images/shared/a.yaml": shared + "ours"}, "verlforge")
    write({"images/copy/stack.yaml": stack, f"images/{users_file}": shared + "theirs"}, "user")
    for module in (includes, workspace):
        monkeypatch.setattr(module, "VERLFORGE", tmp_path / "verlforge")
    with workspace.inside(tmp_path / "user"):
        assert load_definition("s").stack.description == "ours"
        assert load_definition("copy").stack.description == users_copy_gets


@seed(1)
@settings(max_examples=60, deadline=None)
@given(st.lists(st.lists(st.integers(0, 4), max_size=2), min_size=5, max_size=5))
def test_any_graph_gives_a_cycle_error_or_each_file_once_above_its_own(tmp_path_factory, edges):
    def reachable(start):
        found = set(edges[start])
        for _ in edges:
            found |= {child for number in found for child in edges[number]}
        return found

    with contextlib.chdir(tmp_path_factory.mktemp("graph")):
        for number, children in enumerate(edges):
            keys = {"include": [f"{n}.yaml" for n in children], "wheels": [f"p{number}"]}
            write({f"images/s/{number}.yaml": json.dumps({"format": 1, **keys})})
        write({OURS: STACK + "include: [0.yaml]"})
        used = {0} | reachable(0)
        if any(number in reachable(number) for number in used):
            with pytest.raises(UserError, match="makes a cycle"):
                load_definition("s")
            return
        order = [int(name[1:]) for name in load_definition("s").stack.wheels]
    assert sorted(order) == sorted(used)
    assert all(order.index(child) < order.index(n) for n in used for child in edges[n])


@pytest.mark.parametrize("path", ["./my tools.yaml", ".//my tools.yaml", "../s/my tools.yaml"])
def test_an_included_path_may_have_dots_and_spaces(path):
    write({OURS: STACK + f"include: [{path}]", "images/s/my tools.yaml": "format: 1\ndebs: [git]"})
    assert load_definition("s").stack.debs == ["git"]


def test_a_long_chain_of_includes_is_refused():
    write({f"images/s/{n}.yaml": f"format: 1\ninclude: [{n + 1}.yaml]" for n in range(102)})
    write({OURS: STACK + "include: [0.yaml]"})
    with pytest.raises(UserError, match=r"99\.yaml:2: .* through more than 100 other files"):
        load_definition("s")


@pytest.fixture
def older_lock():
    """Locks a variant, and then gives the stack that it extends one more file."""
    write({OURS: STACK, "images/v/stack.yaml": "format: 1\nextends: s\ndebs: [git]\n"})
    lock = Lock(load_definition("v").requested(), {})
    write(
        {
            OURS: STACK + "include_if_locked: [../shared/new.yaml]",
            "images/shared/new.yaml": "format: 1\ndebs: [wget]\nenv: {NEW: a}",
        }
    )
    return lock


def test_an_older_lock_stays_current_and_leaves_the_whole_file_out(older_lock):
    definition = load_definition("v")
    assert definition.changed_since(older_lock) == []
    locked = definition.as_locked(older_lock)
    assert (locked.stack.debs, locked.stack.env) == (["git"], {})
    assert locked.lock_file == Path("images/v/lock.json")


def test_the_next_lock_has_the_file_and_follows_its_edits(older_lock):
    lock = Lock(load_definition("v").requested(), {})
    locked = load_definition("v").as_locked(lock).stack
    assert (locked.debs, locked.env) == (["wget", "git"], {"NEW": "a"})
    write({"images/shared/new.yaml": "format: 1\ndebs: [curl]"})
    assert load_definition("v").changed_since(lock) == ["debs"]
    write({OURS: STACK})
    assert "images/shared/new.yaml" in load_definition("v").changed_since(lock)


def test_an_older_lock_still_notices_other_edits(older_lock):
    write({"images/v/stack.yaml": "format: 1\nextends: s\ndebs: [git, make]"})
    assert load_definition("v").changed_since(older_lock) == ["debs"]


def test_a_stack_that_refers_to_the_newer_file_needs_a_newer_lock(older_lock):
    write({"images/v/stack.yaml": "format: 1\nextends: s\ndebs: [git]\nremove: [wget]"})
    assert load_definition("v").changed_since(older_lock) == ["images/shared/new.yaml"]

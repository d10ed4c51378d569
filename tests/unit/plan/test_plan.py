import json
from pathlib import Path

import pytest

from support.packages import locked
from verlforge.config.definition import load_definition
from verlforge.config.source_set import SourceSet
from verlforge.core.errors import UserError
from verlforge.core.lockfile import Lock, write_lock
from verlforge.plan import image
from verlforge.plan.grouping import group_into_layers
from verlforge.plan.starlark import write_constants
from verlforge.plan.targets import SharedTargets
from verlforge.plan.workspace import plan_stacks

STACK = """\
format: 1
vendor: cuda
architectures: [sm_90, sm_100]
apt: {suites: [trixie]}
"""
RECIPE = """\
format: 1
source: {sdist: My_Pkg==2.0}
build: {wheels: [setuptools], env: {A: common, B: common}}
vendors:
  cuda: {build: {wheels: [torch], env: {B: "${ARCHITECTURE_VERSIONS}"}}}
  rocm: {build: {wheels: [other]}}
"""
RECIPE_FILE = Path("third_party/pkg/package.yaml")
SOURCE = locked("my-pkg", "sdist", "2.0")
DEB = locked("libc6", "deb", details={"suite": "trixie"})


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    RECIPE_FILE.parent.mkdir(parents=True)
    RECIPE_FILE.write_text(RECIPE)


def write(name, text):
    Path("images", name).mkdir(parents=True, exist_ok=True)
    Path("images", name, "stack.yaml").write_text(text)


def lock(text="native: [pkg]", name="s", wheels="a", source=SOURCE, root=DEB):
    write(name, STACK + text)
    definition = load_definition(name)
    sets = {"image": [DEB, *map(locked, wheels), source], "build:my-pkg": [source, root]}
    write_lock(definition.lock_file, Lock(definition.requested(), sets))


def plan(name="s", targets=None):
    return plan_stacks(SourceSet.DEFAULT, targets or SharedTargets())[name]


def variant(text):
    write("v", f"format: 1\nextends: s\n{text}")
    return plan("v")


def build_of(name="s"):
    return plan(name).native["pkg"].build


def test_a_stack_with_another_name_and_one_more_wheel_shares_the_build_and_its_layer():
    lock()
    alone = plan()
    lock(name="team", wheels="ab")
    assert plan() == alone and build_of("team") == build_of()
    changed = set(plan("team").layers) - set(alone.layers)
    assert sorted(label.split("/")[1].partition("-")[0] for label in changed) == ["top", "wheels"]


def test_a_variant_that_sets_only_env_shares_every_layer():
    lock()
    assert variant("env: {A: b}").layers == plan().layers


def test_other_architectures_or_another_root_make_another_build():
    lock()
    lock(name="t", root=locked("libc6", "deb", "2", details={"suite": "trixie"}))
    other = variant("architectures: [sm_120]").native["pkg"].build
    assert len({build_of(), build_of("t"), other}) == 3
    RECIPE_FILE.write_text(RECIPE.replace("${ARCHITECTURE_VERSIONS}", "any"))
    assert build_of("v") == build_of()


def test_a_patch_or_a_new_source_keeps_the_builds_name():
    lock()
    before = build_of()
    RECIPE_FILE.with_name("a.patch").write_text("@@ -1 +1 @@\n")
    RECIPE_FILE.write_text(RECIPE + "patches: [a.patch]")
    lock(source=locked("my-pkg", "sdist", "2.0", content=b"other"))
    assert build_of() == before and plan().native["pkg"].files == ["a.patch"]


def test_two_sources_for_one_name_get_a_build_each_whatever_the_stacks_are_called():
    lock(name="a")
    lock(name="b", source=locked("my-pkg", "sdist", "2.0", content=b"other"))
    builds = build_of("a"), build_of("b")
    Path("images/a").rename("images/z")
    assert builds[0] != builds[1] and (build_of("z"), build_of("b")) == builds


def test_a_crash_in_one_stack_leaves_the_others(monkeypatch):
    def crash(definition):
        return str(1 / (definition.name != "bad"))

    lock()
    lock(name="bad")
    monkeypatch.setattr(image, "audit_settings", crash)
    assert plan().error == "" and plan("bad").native == ["pkg"]
    assert "images/bad/stack.yaml: ZeroDivisionError" in plan("bad").error


def test_only_a_variants_own_patterns_must_match():
    waivers = "audit: {waivers: [{check: budget, package: a, match: b, reason: c}]}\n"
    rules = "layers: {g: [gone]}\nprune: [{package: gone, paths: [/theirs]}]\n"
    lock("native: [pkg]\n" + rules + waivers)
    result = variant("prune: [{package: a, paths: [/ours]}]\n" + waivers)
    assert result.parts.prune_patterns == ["/ours"]
    assert [w["optional"] for w in json.loads(result.audit)["waivers"]] == [True, False]
    assert "v/stack.yaml: layers.g: 'typo' matches no" in variant("layers: {g: [typo]}").error


def test_the_vendors_settings_are_merged_into_the_recipe():
    lock()
    targets = SharedTargets()
    env = targets.by_name[plan(targets=targets).native["pkg"].build[1:]].env
    assert (env["A"], env["B"]) == ("common", "9.0;10.0")
    assert load_definition("s").recipes["pkg"].build.wheels == ["setuptools", "torch"]


def test_variables_expand_in_order():
    lock("env:\n  A: /a\n  PATH: ${A}/bin:${PATH}\n  C: $${A} $A $$A $AB $ORIGIN $$X $")
    env = json.loads(plan().parts.config)["Env"]
    assert env[0].startswith("PATH=/a/bin:/opt/conda/bin:")
    assert env[-1] == "C=${A} /a $A $AB $ORIGIN $$X $"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("env:\n  A: ${B}", "uses ${B}, which is not set"),
        ("layers: {x: [nope]}", "layers.x: 'nope' matches no package"),
        ("prune: [{package: nope, paths: [/a]}]", "prune: 'nope' matches no package"),
    ],
)
def test_a_name_that_refers_to_nothing_is_refused(text, message):
    lock(text)
    assert message in plan().error


def test_a_new_pin_or_package_changes_one_layer():
    files = [locked(f"p{number}") for number in range(60)] + [locked("big", size=10**9)]
    before = group_into_layers(files, [], {}, Path("stack.yaml"))
    assert before["wheel-big"] == files[-1:]
    for changed in ([locked("p0", version="2"), *files[1:]], [*files, locked("new")]):
        after = group_into_layers(changed, [], {}, Path("stack.yaml"))
        assert sum(before[name] != after[name] for name in after) == 1


def test_more_than_forty_layers_are_refused_until_grouped():
    files = [locked(f"p{number}", size=10**9) for number in range(39)]
    with pytest.raises(UserError, match="needs 41 layers"):
        group_into_layers(files, [], {}, Path("stack.yaml"))
    assert len(group_into_layers(files, [], {"two": ["p[01]"]}, Path("stack.yaml"))) == 38


def test_a_package_of_native_if_locked_joins_the_image_when_it_is_locked_again():
    lock("")
    write("s", STACK + "native_if_locked: [pkg]")
    assert plan().native == {}
    write("s", STACK + "native_if_locked: [pkg]\nnative: [pkg]")
    assert "out of date because `third_party/pkg`" in plan().error
    lock("native_if_locked: [pkg]")
    assert list(plan().native) == ["pkg"]
    RECIPE_FILE.write_text(RECIPE.replace("2.0", "3.0"))
    assert "out of date because `third_party/pkg`" in plan().error


def test_text_reaches_starlark_unescaped_at_every_depth():
    text = "é 日本"
    edit = f"edits: [{{file: a, old: b, new: {text}}}]"
    RECIPE_FILE.write_text(RECIPE + edit, encoding="utf-8")
    lock(f"native: [pkg]\nnotice: {text}\nenv: {{A: {text}}}\nfiles: {{/a: {text}}}")
    targets = SharedTargets()
    write_constants(Path("plans.bzl"), PLAN=plan(targets=targets), TARGETS=targets.by_name)
    written = Path("plans.bzl").read_text(encoding="utf-8")
    assert text in written and "\\u" not in written

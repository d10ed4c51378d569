"""How a stack takes packages out, changes our recipes, and adds the workspace's own projects."""

import json
import os
import sys
import tarfile
from pathlib import Path

import pytest

from support.packages import locked
from verlforge.config import workspace
from verlforge.config.definition import load_definition, stacks_with_locks
from verlforge.config.source_set import SourceSet
from verlforge.core.errors import UserError
from verlforge.core.lockfile import Lock, write_lock
from verlforge.plan import workspace_files
from verlforge.plan.image import Planner
from verlforge.plan.targets import SharedTargets
from verlforge.plan.workspace_files import Request

PATCH = "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n"
OURS = {
    "images/ours/stack.yaml": """\
format: 1
vendor: cpu
apt: {suites: [trixie]}
debs: [g++, git/trixie]
conda: [pytorch=2.13.0=cpu*]
wheels: ["Ray[default]==2", six]
constraints: [ray<3]
requirements: [more.txt]
native: [flash_attention]
""",
    "images/ours/more.txt": "tqdm==4\n",
    "third_party/flash_attention/package.yaml": """\
format: 1
source: {sdist: flash-attn==2}
patches: [fix.patch]
build: {downloads: [flash-attn==2]}
""",
    "third_party/flash_attention/fix.patch": PATCH,
}
PROJECT = '[project]\nname = "Rewards"\nversion = "1"\ndependencies = ["six"]\n'


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def lock(definition):
    source = locked("flash-attn", "sdist", "2")
    sets = {"image": [locked("six"), source], "build:flash-attn": [source]}
    write_lock(definition.lock_file, Lock(definition.requested(), sets))


@pytest.fixture(autouse=True)
def users_workspace(tmp_path, monkeypatch):
    for name in ("verlforge", "team", "plans"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(workspace, "VERLFORGE", tmp_path / "verlforge")
    monkeypatch.chdir(tmp_path / "verlforge")
    write(OURS)
    lock(load_definition("ours"))
    monkeypatch.chdir(tmp_path / "team")


def team(text=None, then=lambda definition: definition, name="team"):
    if text is not None:
        write({f"images/{name}/stack.yaml": f"format: 1\nextends: ours\n{text}\n"})
    with workspace.inside(Path.cwd()):
        return then(load_definition(name))


def planned(text=None, relock=False):
    """Returns the plan, and its targets."""
    if relock:
        team(text, lock)
    targets = SharedTargets()
    plans = Path("../plans").resolve()

    def plan(definition):
        found = Planner(definition, definition.current_lock(), targets).plan()
        for request in targets.files.values():
            request.write(plans)
        return found

    return team(text, plan), targets.by_name


def build_of(name, text=None, relock=False):
    plan, targets = planned(text, relock)
    return targets[plan.built[name][1:]]


def in_plans(label):
    return Path("../plans", label.rpartition(":")[2])


class TestRemove:
    def test_it_takes_out_every_kind_of_package_by_any_spelling(self):
        definition = team("remove: [g++, git, pytorch, RAY, tqdm, Flash_Attn]")
        stack = definition.stack
        assert (stack.debs, stack.conda, stack.wheels, stack.constraints) == ([], [], ["six"], [])
        assert (definition.recipes, definition.requirements.wheels) == ({}, [])
        assert definition.lock_file == Path("images/team/lock.json")

    def test_a_native_package_also_goes_by_its_folder(self):
        removed = team("remove: [flash_attention]").removed
        assert removed["flash-attn"] == "images/team/stack.yaml:3: remove"

    def test_the_stack_can_ask_for_the_package_anew(self):
        definition = team("remove: [flash_attention, ray]\nwheels: [flash-attn==3, ray==3]")
        assert definition.stack.wheels == ["six", "flash-attn==3", "ray==3"]
        assert not {"flash-attn", "ray"} & definition.removed.keys()

    def test_a_name_that_is_not_inherited_is_refused(self):
        with pytest.raises(UserError, match=r"(?s)stack.yaml:5: remove: .* numpy.*`exclude`"):
            team("remove:\n  - six\n  - numpy")

    def test_excluding_a_native_package_is_refused_with_a_fix_that_works(self):
        with pytest.raises(UserError, match=r"(?s)stack.yaml:3: exclude.*`remove: \[flash-attn\]`"):
            team("exclude: [flash_attn]")
        assert team("exclude: [flash_attn]\nremove: [flash-attn]").recipes == {}


class TestRecipeChanges:
    def test_a_patch_needs_no_lock_and_keeps_the_builds_name(self):
        before = planned("")[0].built
        write({"images/team/patches/my fix.patch": PATCH})
        text = "recipes: {flash_attention: {patches: [./patches/my fix.patch]}}"
        build = build_of("flash-attn", text)
        assert build.patches == ["fix.patch", "//images/team/patches/my fix.patch"]
        assert [in_plans(label).read_text() for label in build.stack_patches] == [PATCH]
        assert planned()[0].built == before

    def test_patches_for_the_pinned_source_come_first_and_reach_no_other_source(self):
        recipe = "../verlforge/third_party/flash_attention/"
        text = OURS["third_party/flash_attention/package.yaml"] + "source_patches: [2.patch]"
        write({f"{recipe}package.yaml": text, f"{recipe}2.patch": PATCH})
        assert build_of("flash-attn", "").patches == ["2.patch", "fix.patch"]

        checkouts = ["flash_attention"]
        plan = team("", lambda d: Planner(d, d.current_lock(), SharedTargets(), checkouts).plan())
        assert plan.native["flash_attention"].files == ["fix.patch"]
        for change in ("source: {sdist: flash-attn==3}", "remove_patches: [2.patch]"):
            changed = team(f"recipes: {{flash_attention: {{{change}}}}}")
            assert changed.recipes["flash_attention"].patches == ["fix.patch"]

    def test_a_fork_has_only_the_stacks_own_pass_through_patterns(self):
        recipe = "third_party/flash_attention/package.yaml"
        write({f"../verlforge/{recipe}": OURS[recipe].replace("{down", "{pass_through: [a], down")})
        change = "recipes: {flash_attention: {build: {pass_through: [b]}%s}}"
        assert build_of("flash-attn", change % "").pass_through == ["a", "b"]
        fork = team(change % ", source: {sdist: flash-attn==3}")
        assert fork.recipes["flash_attention"].build.pass_through == ["b"]

    def test_a_fork_replaces_the_source_and_needs_a_lock(self):
        definition = team(
            "recipes:\n  flash_attention:\n    remove_patches: [fix.patch]\n"
            "    source: {git: 'https://git.example/fa', revision: mine}"
        )
        recipe = definition.recipes["flash_attention"]
        assert (recipe.source.sdist, recipe.source.project) == (None, "flash-attn==2")
        assert (recipe.patches, definition.lock_file.parent.name) == ([], "team")

    def test_another_release_replaces_the_download_of_the_old_one(self):
        change = "{source: {sdist: flash-attn==3}, build: {downloads: [flash-attn==3]}}"
        recipe = team(f"recipes: {{flash_attention: {change}}}").recipes["flash_attention"]
        assert (recipe.source.version, recipe.build.downloads) == ("3", ["flash-attn==3"])

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            ("vllm: {patches: []}", "no native package in third_party/vllm"),
            ("flash_attention: {remove_patches: [x.patch]}", "no patch x.patch"),
            ("flash_attention: {patches: [x.patch]}", "no file images/team/x.patch"),
            ("flash_attention: {patches: [../../../x.patch]}", "outside the workspace"),
            ("flash_attention: {source: {sdist: other==1}}", "the recipe builds flash-attn"),
            ("flash_attention: {source: {git: 'https://h/x'}}", "`git` and `revision`"),
        ],
    )
    def test_a_mistake_names_its_line(self, change, message):
        with pytest.raises(UserError, match=rf"stack.yaml:3: .*{message}"):
            planned(f"recipes: {{{change}}}")

    @pytest.mark.parametrize("text", ["", "\n", "# Why this patch is needed.\n"])
    def test_a_patch_that_changes_nothing_is_refused(self, text):
        write({"images/team/x.patch": text})
        with pytest.raises(UserError, match=r"images/team/x.patch is empty"):
            planned("recipes: {flash_attention: {patches: [x.patch]}}")


class TestACopyOfOurPackage:
    @pytest.fixture(autouse=True)
    def copy(self):
        write({name: text for name, text in OURS.items() if name.startswith("third_party")})

    def test_uses_our_lock_while_that_fits(self):
        assert team("").lock_file == Path("images/ours/lock.json")

    def test_gets_its_own_lock_once_the_version_differs(self):
        recipe = Path("third_party/flash_attention/package.yaml")
        recipe.write_text(recipe.read_text().replace("==2", "==3"))
        with pytest.raises(UserError, match=r"lock -- team` and commit images/team/lock.json"):
            planned("")
        assert team(None, lambda _: stacks_with_locks(SourceSet.DEFAULT)) == ["team"]
        assert "flash-attn" in planned(relock=True)[0].built


class TestProjects:
    @pytest.fixture(autouse=True)
    def project(self):
        write({"libs/rewards/pyproject.toml": PROJECT, "libs/rewards/rewards.py": "A = 1"})

    def test_planning_reads_none_of_its_modules(self, monkeypatch):
        team("native: [//libs/rewards/]", lock)
        monkeypatch.setattr(workspace, "_WATCHED", set())
        team(None, lambda d: Planner(d, d.current_lock(), SharedTargets()).plan())
        watched = {Path(path).name for path in workspace.watched_paths()}
        assert "pyproject.toml" in watched and "rewards.py" not in watched

    def test_a_folder_that_cannot_be_packed_fails_only_its_own_target(self, monkeypatch, capfd):
        good, gone = Request("project", "libs/rewards"), Request("project", "libs/gone")
        Path("../list").write_text(json.dumps([vars(gone), vars(good)]))
        monkeypatch.setattr(
            sys, "argv", ["", *(str(Path("..", n).resolve()) for n in ("plans", "list"))]
        )
        workspace_files.main()
        packed = json.loads(capfd.readouterr().out)
        assert packed["files"] == os.listdir("../plans") == [good.name]
        assert packed["errors"][gone.name].startswith("libs/gone cannot be packed: ")

    def test_only_its_own_files_are_packed(self):
        junk = ["__pycache__/a.pyc", "build/lib/old.py", "r.egg-info/X", "big.ckpt", "data/x.log"]
        write({f"libs/rewards/{name}": "" for name in [*junk, "keep.log", "sub/build/a.py"]})
        write({".gitignore": "*.ckpt\n*.log\n", "libs/rewards/.gitignore": "!keep.log\n"})
        build = build_of("rewards", "native: [//libs/rewards/]", relock=True)
        with tarfile.open(in_plans(build.archive)) as archive:
            names = [name.removeprefix("source/") for name in archive.getnames()]
        assert names == [".gitignore", "keep.log", "pyproject.toml", "rewards.py", "sub/build/a.py"]
        watched = set(workspace.watched_paths())
        assert {str(Path("libs/rewards", n).resolve()) for n in (".", "rewards.py")} <= watched

    @pytest.mark.parametrize(
        ("more", "file", "only_copied"),
        [
            ("", "", True),
            ('[tool.setuptools.packages.find]\nwhere = ["src"]\n[tool.ruff]\nx = 1', "", True),
            (
                '[build-system]\nrequires = ["Hatchling"]\nbuild-backend = "hatchling.build"',
                "",
                True,
            ),
            ("", "setup.py", False),
            ("", "setup.cfg", False),
            ('dynamic = ["readme"]', "", False),
            ('[build-system]\nrequires = ["setuptools", "cython"]', "", False),
            ('[build-system]\nrequires = []\nbackend-path = ["."]', "", False),
            ('[tool.setuptools]\nscript-files = ["rewards.py"]', "", False),
            ('[tool.setuptools.cmdclass]\nbuild_py = "rewards.Build"', "", False),
            ("[tool.hatch.build.targets.wheel.hooks.custom]", "", False),
        ],
    )
    def test_python_skips_the_build_only_if_that_runs_no_code(self, more, file, only_copied):
        write({"libs/rewards/pyproject.toml": PROJECT + more, f"libs/rewards/{file or 'a'}": ""})
        build = build_of("rewards", "native: [//libs/rewards]", relock=True)
        assert build.pass_through == ["**/*.py"] * only_copied

    def test_it_has_a_layer_of_its_own(self):
        plan, targets = planned("native: [//libs/rewards]", relock=True)
        [layer] = [targets[label[1:]] for label in plan.layers if "rewards" in label]
        assert layer.packages == [plan.built["rewards"]]

    def test_editing_its_code_keeps_the_lock_but_a_new_dependency_does_not(self):
        before = planned("native: [//libs/rewards]", relock=True)[0]
        write({"libs/rewards/rewards.py": "A = 2", "libs/rewards/pyproject.toml": PROJECT + "# c"})
        assert planned()[0] == before
        write({"libs/rewards/pyproject.toml": PROJECT.replace('"six"', '"six", "regex"')})
        with pytest.raises(UserError, match=r"`libs/rewards/pyproject.toml` changed"):
            planned()

    def test_a_requirements_file_can_name_it(self):
        write({"requirements.txt": "-e ./libs/rewards\n"})
        assert list(team("requirements: [//:requirements.txt]").projects) == ["//libs/rewards"]

    def test_two_sources_of_one_package_are_refused(self):
        write({"libs/rewards/pyproject.toml": PROJECT.replace("Rewards", "flash_attn")})
        with pytest.raises(UserError, match=r"(?s)both .* build flash-attn.*`remove"):
            team("native: [//libs/rewards]")
        assert team("native: [//libs/rewards]\nremove: [flash-attn]").recipes == {}

    def test_a_missing_folder_is_named(self):
        with pytest.raises(UserError, match=r"stack.yaml: native: the workspace has no folder rew"):
            team("native: [//rewards]")


def test_editing_a_requirements_file_makes_the_lock_stale_unless_it_asks_for_the_same():
    write({"requirements.txt": "a==1\n-r in/b.txt\n", "in/b.txt": "b\n"})
    planned("requirements: [../../requirements.txt]", relock=True)
    write({"requirements.txt": "# Ours\n-r in/b.txt\na == 1\n"})
    planned()
    write({"in/b.txt": "b>1\n"})
    with pytest.raises(UserError, match="out of date because `requirements` changed"):
        planned()


def test_the_dependencies_of_a_recipes_folder_count_once_the_lock_knows_them():
    recipe = "format: 1\nsource: {folder: src, project: rewards==1}"
    write({"third_party/r/package.yaml": recipe, "third_party/r/src/pyproject.toml": PROJECT})
    requested = team("native: [r]", lambda definition: definition.requested())
    released = {key: value for key, value in requested.items() if ":" not in key}
    write({"third_party/r/src/pyproject.toml": PROJECT.replace("six", "regex")})
    assert team(None, lambda d: d.changed_since(Lock(released, {}))) == []
    stale = team(None, lambda d: d.changed_since(Lock(requested, {})))
    assert stale == ["third_party/r:pyproject.toml"]


def test_another_python_moves_the_packages_and_compiles_their_bytecode_in_a_root():
    plan, targets = planned('python: 3.10\nenv: {A: "${SITE_PACKAGES}"}', relock=True)
    assert "A=/opt/conda/lib/python3.10/site-packages" in plan.parts.config
    layers = [targets[label[1:]] for label in plan.layers if "/wheel" in label]
    assert layers and all(layer.bytecode_root for layer in layers)
    with pytest.raises(UserError, match=r"stack.yaml:3: python: .*3\.13"):
        team("python: 3.9")

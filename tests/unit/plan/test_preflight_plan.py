import json
from pathlib import Path

import pytest

from support.packages import locked
from verlforge.config.definition import load_definition
from verlforge.config.source_set import SourceSet
from verlforge.core.lockfile import Lock, write_lock
from verlforge.plan.preflight import hold_builds
from verlforge.plan.targets import RequirementsCheck, SharedTargets
from verlforge.plan.workspace import plan_stacks

STACK = "format: 1\nvendor: cpu\napt: {suites: [trixie]}\n"
GIT = 'source: {{git: "https://git.example/{0}", revision: v1, project: {0}==1}}\nrequires: []'
DEB = locked("libc6", "deb", details={"suite": "trixie"})


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sources = {"a": GIT.format("a"), "b": GIT.format("b"), "c": "source: {sdist: c==1}"}
    for name, source in sources.items():
        Path("third_party", name).mkdir(parents=True)
        Path("third_party", name, "package.yaml").write_text(f"format: 1\n{source}")


def lock(name, native, wheels="x", more=""):
    Path("images", name).mkdir(parents=True)
    Path("images", name, "stack.yaml").write_text(f"{STACK}native: {list(native)}\n{more}")
    definition = load_definition(name)
    builds = {f"build:{each}": [locked(each, "sdist", "1"), DEB] for each in native}
    sets = {"image": [DEB, *map(locked, wheels)], **builds}
    write_lock(definition.lock_file, Lock(definition.requested(), sets))


def planned(source_set=SourceSet.UPSTREAM, checkouts=()):
    targets = SharedTargets()
    return plan_stacks(source_set, targets, checkouts), targets


def versions_for_a(*arguments):
    checks = planned(*arguments)[1].by_name.values()
    [check] = [c for c in checks if isinstance(c, RequirementsCheck) and "/a/" in c.origin]
    return json.loads(check.locked)


def kinds(labels):
    return sorted(label.removeprefix(":_").rpartition("/")[0] for label in labels)


def test_a_build_waits_only_for_what_all_its_images_have():
    lock("one", "abc", "xy")
    lock("two", "a", "xz")
    plans, targets = planned()
    hold_builds([plan.preflight for plan in plans.values()], targets)
    shared, own = (targets.by_name[plans["one"].built[name][1:]].waits_for for name in "ab")
    assert kinds(shared) == ["build/a", "downloads"]
    downloads = targets.by_name[shared[0][1:]].srcs
    assert kinds(downloads) == ["download/deb/libc6", "download/wheel/x"]
    of_sources = ["build/a", "build/b", "build/c"]
    assert kinds(own) == [*of_sources, "downloads", "requirements/a", "requirements/b"]
    assert len(targets.by_name[own[0][1:]].srcs) == 3


def test_only_a_version_that_is_certain_is_checked_strictly():
    lock("s", "ab", more="overrides: [Y_y==2]\nexclude: [z]")
    found = versions_for_a()
    assert found["versions"].keys() == {"a", "b", "x"}
    assert (found["strict"], found["ignored"]) == (["x"], ["y-y", "z"])
    assert versions_for_a(SourceSet.DEFAULT)["strict"] == []
    assert versions_for_a(SourceSet.UPSTREAM, ["a"])["strict"] == []


@pytest.mark.parametrize(("package", "strict"), [("a", []), ("other", ["x"])])
def test_a_waiver_of_the_audit_counts(package, strict):
    waiver = f"{{check: one-stack, package: {package}, match: x, reason: It works.}}"
    lock("s", "a", more=f"audit: {{waivers: [{waiver}]}}")
    assert versions_for_a()["strict"] == strict


def test_a_package_that_is_taken_without_requirements_has_none_checked():
    lock("s", "ab", more="without_requirements: [a]")
    assert kinds(planned()[0]["s"].preflight.checks) == ["build/a", "build/b", "requirements/b"]

"""The parts of `why` and of a dry run that need no resolver."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.packages import locked
from verlforge.config.definition import load_definition
from verlforge.core.errors import UserError
from verlforge.core.lockfile import Lock, write_lock
from verlforge.lock.chains import chains
from verlforge.lock.costs import describe_size, recompiles
from verlforge.lock.current import check_tools
from verlforge.lock.deb_facts import deb_relations
from verlforge.lock.newer import is_far_behind
from verlforge.lock.pins import Pins
from verlforge.lock.toolchain import FOLDER, TOOLS_FILE, TOOLS_LOCK, Tools
from verlforge.plan.native import BuildPlanner
from verlforge.plan.targets import SharedTargets

nodes = st.integers(0, 7)
names = st.from_regex(r"[a-z0-9]{1,4}(-[a-z0-9]{1,3})?", fullmatch=True).filter("via".__ne__)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@given(st.dictionaries(nodes, st.sets(nodes)), st.sets(nodes))
def test_chains_follow_real_edges_and_reach_every_line_even_through_cycles(graph, asked):
    found = chains(0, lambda node: sorted(graph.get(node, set()) - {node}), asked.__contains__)
    reachable = {0}
    for _ in graph:
        reachable = reachable.union(*(graph.get(node, ()) for node in reachable))
    assert {chain[-1] for chain in found} == asked & reachable
    for chain in found:
        assert chain[0] == 0 and len(set(chain)) == len(chain)
        assert all(requirer in graph[node] for node, requirer in pairwise(chain))


@given(st.dictionaries(names, st.lists(names, max_size=3)), st.sampled_from(["\n", "\r\n"]))
def test_annotated_pins_read_back(tmp_path_factory, graph, newline):
    lines = ["# A header", "#    uv pip compile"]
    for name, requirers in graph.items():
        via = requirers or ["-r in.txt"]
        lines += [f"{name}==1.0 \\", "    --hash=sha256:00"]
        lines += [f"    # via {via[0]}"] if len(via) == 1 else ["    # via", "    #   -c c.txt"]
        lines += [f"    #   {each}" for each in via if len(via) > 1]
    (file := tmp_path_factory.getbasetemp() / "pins.txt").write_text(newline.join(lines))
    asked = {name for name, requirers in graph.items() if not requirers}
    assert Pins.read(file) == Pins(dict.fromkeys(graph, "1.0"), graph, asked)


def test_a_deb_requires_the_first_alternative_that_is_there_or_its_provider():
    depends = "absent | awk | perl, perl:any (<< 6), libc (>= 2)"
    debs = [
        locked("app", "deb", details={"Depends": depends}),
        locked("mawk", "deb", details={"Provides": "awk (= 1)"}),
        *(locked(name, "deb") for name in ("perl", "libc")),
    ]
    found = [(each.required, each.upper_bound) for each in deb_relations(debs)]
    assert found == [("mawk", ""), ("perl", "perl:any (<< 6)"), ("libc", "")]


@pytest.mark.parametrize(
    ("version", "newest", "far"),
    [
        ("0.5.2", "0.5.9", True),
        ("0.5.2", "0.6", True),
        ("1.9", "2.0", True),
        ("1.2", "1.5.post1", True),
        ("1.2", "1.4", False),
        ("0.5.2", "0.5.3", False),
        ("2.0rc1", "1.9", False),
        ("2024a", "2024b", False),
    ],
)
def test_what_counts_as_far_behind(version, newest, far):
    assert is_far_behind(version, newest) == far


def test_a_file_that_several_sets_share_counts_once():
    small, large, tool = (locked("a", content=bytes(n * 500_000)) for n in (2, 6, 1))
    new = Lock({}, {"image": [large], "build:x": [large, tool], "build:y": [small, tool]})
    text = describe_size(Lock({}, {"image": [small]}), new)
    assert "1.0 MB -> 3.0 MB (+2.0 MB)" in text
    assert text.endswith(": 3.5 MB.")


class TestRecompiles:
    SETS = {  # noqa: RUF012
        "image": [locked("w")],
        "build:k": [locked("k", "sdist"), locked("gcc", "deb"), locked("cmake")],
        "downloads:k": [locked("d", "file")],
        "sources:k": [locked("s", "git")],
    }

    @pytest.fixture(autouse=True)
    def workspace(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        recipe = "format: 1\nsource: {sdist: k==1.0}\nbuild: {env: {A: '${ARCHITECTURES}'}}\n"
        stack = "vendor: cuda\narchitectures: [sm_90]\napt: {suites: [trixie]}\nnative: [k]\n"
        write({"third_party/k/package.yaml": recipe, "images/s/stack.yaml": f"format: 1\n{stack}"})

    @staticmethod
    def planned(definition, lock):
        planner = BuildPlanner(definition, lock, SharedTargets())
        return planner.add_native("k", build := planner.native("k")), build

    @pytest.mark.parametrize("change", [{"sha256": "f" * 64}, {"details": {"Depends": "x"}}])
    @pytest.mark.parametrize(
        ("set_name", "index"), [(name, n) for name, fs in SETS.items() for n in range(len(fs))]
    )
    def test_it_agrees_with_the_plan_on_each_file(self, set_name, index, change):
        files, definition = list(self.SETS[set_name]), load_definition("s")
        files[index] = replace(files[index], **change)
        old, new = Lock({}, self.SETS), Lock({}, self.SETS | {set_name: files})
        differs = self.planned(definition, old) != self.planned(definition, new)
        assert differs == (set_name != "image" and "sha256" in change)
        assert list(recompiles(old, new, definition)) == ["k"] * differs

    @pytest.mark.parametrize(
        ("text", "expected"), [("wheels: [w]", []), ("architectures: [sm_100]", ["k"])]
    )
    def test_a_variants_first_lock_is_compared_with_its_parent(self, text, expected):
        write({"images/t/stack.yaml": f"format: 1\nextends: s\n{text}"})
        lock, child, parent = Lock({}, self.SETS), load_definition("t"), load_definition("s")
        assert (self.planned(child, lock) != self.planned(parent, lock)) == bool(expected)
        assert list(recompiles(lock, lock, child, parent)) == expected


@pytest.mark.parametrize("edit", ["a<2\nb\n", "a<1\n", ""])
def test_the_tools_are_out_of_date_after_an_edit_to_their_requirements(tmp_path, monkeypatch, edit):
    monkeypatch.chdir(tmp_path)
    write({TOOLS_FILE: "format: 1\nglibc: '2.28'\nconda: {}\ndebian: {}\n"})
    write_lock(TOOLS_LOCK, Lock(Tools(format=1, glibc="2.28", conda={}, debian={}).requested(), {}))
    write({FOLDER / "r.txt": "a==1\n    # via -r r.in\nb==1\n    # via a\n"})
    write({FOLDER / "r.in": "# Ours.\nA[x]<2  # Why.\n"})
    check_tools()
    write({FOLDER / "r.in": edit})
    with pytest.raises(UserError, match=r"r\.in changed"):
        check_tools()

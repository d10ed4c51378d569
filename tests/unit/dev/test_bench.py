"""What the benchmark derives from its measurements. Nothing here is timed."""

import dataclasses
import json
import subprocess
from xml.etree import ElementTree

import pytest
import zstandard

from dev.bench import dockerfiles, report
from dev.bench.chart import chart
from dev.bench.checkout import Checkout
from dev.bench.contents import Contents, team_project
from dev.bench.edits import Edit
from dev.bench.execution_log import Action, executed_actions
from dev.bench.measure import Rounds, action_peaks_mb, summary
from dev.bench.releases import steps
from dev.bench.runner import executed
from dev.bench.schedule import simulated_schedule
from dev.bench.services import hollow_out
from dev.bench.table import table
from support.packages import locked

WHEELS = [
    locked("torch", size=10**9),
    locked("nvidia-cublas", size=10**8),
    locked("ray", size=10**8),
    locked("numpy"),
    locked("six"),
    locked("transformers"),
]
TIMES = {"a": (9, 1, 2), "b": (300,), "c": (1, 1, 1)}
CONTENTS = Contents(dict.fromkeys(WHEELS), {}, expected="transformers")


def pins(dockerfile):
    runs = [line.split() for line in dockerfile.splitlines() if line.startswith("RUN")]
    return [[word[:-5] for word in words if word.endswith("==1.0")] for words in runs]


def test_pip_installs_torch_and_then_the_rest():
    assert pins(dockerfiles.with_pip(CONTENTS, "base", "index")) == [
        ["nvidia-cublas", "torch"],
        ["numpy", "ray", "six", "transformers"],
    ]


def test_nothing_that_moves_has_a_step_of_the_tuned_peer_after_it():
    contents = dataclasses.replace(CONTENTS, project=team_project(""), pruned={"six": ["a"]})
    *stages, last = dockerfiles.with_uv(contents, "base", "index").split("FROM ")[1:]
    assert pins(last) == [["nvidia-cublas"], ["torch"], ["ray"], ["transformers"]]
    assert sorted(map(pins, stages)) == [[[]], [["numpy"]], [["six"]]]
    assert last.splitlines()[-3:] == [f"COPY --link --from=stage{n} /out /" for n in range(3)]
    assert [pins(stage) for stage in stages if "rm -f" in stage] == [[["six"]]]


def test_with_nothing_to_move_the_tuned_peer_copies_nothing():
    text = dockerfiles.with_uv(dataclasses.replace(CONTENTS, expected=""), "base", "index")
    assert sorted(pin for run in pins(text) for pin in run) == sorted(w.name for w in WHEELS)
    assert "COPY" not in text


def test_contenders_alternate_and_a_long_one_runs_once():
    order = []

    def contender(name, *times):
        return lambda lap: order.append(name) or {"seconds": times[lap], "cpu_seconds": 1}

    rounds = Rounds("", {n: contender(n, *t) for n, t in TIMES.items()})
    assert rounds.until(1)["a"]["runs"] == 1
    figures = rounds.until()
    assert "".join(order) == "abc" + "ca" + "ac"
    assert [figures["a"][f"seconds{end}"] for end in ("", "_min", "_max")] == [2, 1, 9]
    assert figures["b"]["runs"] == 1


@pytest.mark.parametrize(
    ("first", "chosen"),
    [("", ["2.9.1", "2.8", "2.7"]), ("2.8", ["2.8", "2.7"]), ("3.1", ["3.1", "2.9.1", "2.8"])],
)
def test_a_bump_never_returns_to_a_minor_release(first, chosen):
    published = ["2.7", "2.8", "2.9", "2.9.1", "2.10rc1", "3.0", "3.0.1", "3.1"]
    assert steps(published, "3.0.1", first) == chosen


def test_an_edit_is_new_each_time_and_its_patch_makes_it(tmp_path):
    (tmp_path / "unit.cu").write_text("int a;\nint b;")
    edit = Edit.of(tmp_path, "unit.cu")
    assert edit.new != Edit.of(tmp_path, "unit.cu").new
    subprocess.run(["patch", "-p1", "-F0"], input=edit.patch().encode(), cwd=tmp_path, check=True)
    assert (tmp_path / "unit.cu").read_text() == edit.new


def test_hollowing_spares_small_and_shared_files(tmp_path):
    contents = {"large": b"x" * 2_000_000, "shared": b"y" * 2_000_000, "small": b"zzz"}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "link").hardlink_to(tmp_path / "shared")
    hollow_out(tmp_path)
    contents["large"] = b"xx".ljust(2_000_000, b"\0")
    assert all((tmp_path / name).read_bytes() == content for name, content in contents.items())


def test_the_execution_log_gives_what_was_executed(tmp_path):
    def field(number, content):
        key = number << 3 | 2
        return bytes([key] if key < 128 else [key % 128 | 128, key >> 7]) + sized(content)

    def sized(content):
        return bytes([len(content)]) + content

    times = field(1, b"\x08\x07") + field(8, b"\x08\x05") + field(20, b"\x08\xe8\x07")
    spawn = field(7, b"//a") + field(8, b"CompileShard") + field(18, times)
    entries = [field(3, b"file"), field(7, spawn), field(7, spawn + b"\x60\x01")]
    (tmp_path / "log").write_bytes(zstandard.compress(b"".join(map(sized, entries))))
    assert executed_actions(tmp_path / "log") == [Action("CompileShard", "//a", 1000, 5)]


def test_the_schedule_cannot_beat_the_longest_shard():
    shards = [Action("CompileShard", "a", at, s) for at, s in [(10, 40), (11, 10), (21, 20)]]
    others = [Action("Fetch", "b", 0, 9), Action("Record", "a", 0, 10), Action("W", "a", 52, 5)]
    schedule = simulated_schedule([*shards, *others], 1)
    assert schedule["real"] == {"workers": 1, "seconds": 57, "simulated_seconds": 85}
    assert set(schedule["seconds_by_workers"].values()) == {55}


@pytest.mark.parametrize(
    ("summary", "count"),
    [
        ("1 process: 1 internal.", 0),
        ("9 processes: 5 remote cache hit, 4 internal.", 0),
        ("9 processes: 2 remote cache hit, 1 internal, 2 linux-sandbox, 3 local, 1 remote.", 6),
    ],
)
def test_executed_actions_are_counted(summary, count):
    assert executed(f"INFO: {summary}\nINFO: Build completed successfully") == count


@pytest.fixture
def document():
    ours = summary([{"seconds": seconds, "cpu_seconds": 1} for seconds in (9, 10, 12)])
    peer = summary([{"seconds": 39, "cpu_seconds": 1}])
    rows = [
        report.against_fast_peer("A & B", "", {report.OURS: ours, report.FAST: peer}, 4),
        report.against_fast_peer("Alone", "", {report.OURS: ours}, 4),
    ]
    return json.loads(json.dumps(report.to_json(rows)))


def test_a_miss_and_a_peer_that_did_not_run_are_shown_as_such(document):
    assert table(document).splitlines()[2:4] == [
        "| A & B | 10 s (9 to 12) | 39 s | - | 3.9x | - | 4x the tuned peer | NO |",
        "| Alone | 10 s (9 to 12) | - | - | - | - | 4x the tuned peer | not run |",
    ]
    assert [row["met"] for row in document["rows"]] == [False, None]


def test_the_bar_of_a_miss_ends_before_its_target(document):
    svg = ElementTree.fromstring(chart(document))
    [bar], marker = svg.findall("{*}rect"), svg.findall("{*}path")[-1]
    tip = int(marker.get("d")[1:].split()[0]) + 5
    assert 0 < tip - int(bar.get("x")) - int(bar.get("width")) < 10


def test_the_launcher_cannot_import_the_benchmarks_packages(tmp_path, monkeypatch):
    for folder in ("images", "tools"):
        (tmp_path / "clone" / folder).mkdir(parents=True)
    launcher = tmp_path / "clone/tools/bazel"
    launcher.write_text('#!/bin/sh\necho "${PYTHONPATH-unset} $GIVEN" >&2\n')
    launcher.chmod(0o755)
    monkeypatch.chdir(tmp_path / "clone")
    monkeypatch.setenv("PYTHONPATH", "site-packages")
    assert Checkout(tmp_path / "copy", {"GIVEN": "kept"}, []).bazel("info") == "unset kept\n"


def test_only_the_actions_of_one_output_base_are_measured(tmp_path):
    execroot = tmp_path / "out/execroot/_main"
    execroot.mkdir(parents=True)
    command = ["bazel-out/k8/bin/images/_program/python/bin/python3.12", "-c", "echo; read line"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, executable="/bin/sh", cwd=execroot, **pipes) as action:
        action.stdout.readline()
        assert len(list(action_peaks_mb(tmp_path / "out"))) == 1
        assert list(action_peaks_mb(tmp_path / "other")) == []

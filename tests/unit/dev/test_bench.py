"""What the benchmark derives from its measurements. Nothing here is timed."""

import json
import subprocess

import pytest

from dev.bench import dockerfiles, report
from dev.bench.checkout import Checkout
from dev.bench.measure import _action_peaks_mb
from dev.bench.runner import executed
from support.packages import locked

WHEELS = [
    locked("torch", size=10**9),
    locked("nvidia-cublas", size=10**8),
    locked("ray", size=10**8),
    locked("numpy"),
    locked("six", path="six/six-1.0-py3-none-any.whl"),
    locked("transformers", path="transformers/transformers-1.0-py3-none-any.whl"),
]


def steps(dockerfile):
    lines = dockerfile.splitlines()[1:]
    return [[word[:-5] for word in line.split() if word.endswith("==1.0")] for line in lines]


def test_each_peer_installs_every_wheel_once_with_what_changes_last():
    assert steps(dockerfiles.with_pip(WHEELS, "index", "transformers")) == [
        ["nvidia-cublas", "torch"],
        ["numpy", "ray", "six", "transformers"],
    ]
    order = ["nvidia-cublas", "torch", "ray", "numpy", "six", "transformers"]
    assert steps(dockerfiles.with_uv(WHEELS, "index", "transformers")) == [[name] for name in order]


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


def test_a_miss_and_a_peer_that_did_not_run_are_shown_as_such():
    figures = {
        report.OURS: {"seconds": 10, "cpu_seconds": 20},
        report.PIP: {"seconds": 39, "cpu_seconds": 1},
    }

    def row(peer):
        found = report.ratio(figures, peer)
        return report.Row("Work", "how", figures, found, "4x", report.at_least(found, 4), None)

    rows = [row(report.PIP), row(report.FAST)]
    assert list(report.lines(rows))[2:4] == [
        "| Work | 10 s, 20 CPU-s | 3.9x | 4x | NO | - |",
        "| Work | 10 s, 20 CPU-s | - | 4x | not run | - |",
    ]
    assert [r["met"] for r in json.loads(json.dumps(report.to_json(rows)))["rows"]] == [False, None]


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
        assert len(list(_action_peaks_mb(tmp_path / "out"))) == 1
        assert list(_action_peaks_mb(tmp_path / "other")) == []

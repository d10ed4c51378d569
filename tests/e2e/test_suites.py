"""The suites through a real Bazel, on a small image, with a made-up verl and a hub on loopback."""

import json
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.server import FileServer
from support.workspace import Workspace, restored_folder

PASS = "def test_a(): pass\n"
TWO = PASS + "def test_b(): pass\n"
FAIL = "def test_b(): assert False\n"
SKIP = "import pytest\n@pytest.mark.skip\ndef test_b(): pass\n"
USES_TREE = """
import os, pathlib, pytest
def test_tree():
    second = pathlib.Path(os.environ["TRTLLM_TEST_MODEL_PATH_ROOT"])
    for root in (pathlib.Path.home() / "models", second):
        assert [str(p.relative_to(root)) for p in root.glob("*/*/*")] == ["Org/Tiny/w.safetensors"]
        assert (root / "Org/Tiny/w.safetensors").read_text().startswith("weights")
        for name in ("Org/Tiny/w.safetensors", "Org/Tiny/new"):
            with pytest.raises(OSError, match="Read-only"):
                (root / name).write_text("")
    assert (pathlib.Path.home() / "datasets/Org/Rows/train.csv").read_text() == "rows"
    assert (pathlib.Path.home() / "datasets/Org/Rows/README.md").read_text() == "card"
    assert os.environ["LD_LIBRARY_PATH"] == "/opt/x/lib"
    assert (os.environ["IN_STACK"], os.environ["IN_CONFIG"]) == ("ë 日本", "ë 日本")
"""
LITTERS = """
import pathlib, subprocess
def test_litter():
    for folder in (".", "~", "/tmp"):
        pathlib.Path(folder, "litter").expanduser().touch(exist_ok=False)
    subprocess.Popen(["sleep", "271828"], start_new_session=True)
"""
# Each file's text, its record, and what its log must say if it must fail.
FILES = {
    "green": (TWO, {"cases": 2}, None),
    "tree": (USES_TREE, {"datasets": ["Org/Rows"]}, None),
    "litter": (LITTERS, {}, None),
    "known": (PASS + FAIL, {"expected_failures": {"test_b": "why"}}, None),
    "left_out": (PASS + FAIL, {"excluded_cases": {"test_b": "why not"}}, None),
    "red": (PASS + FAIL, {}, "pytest failed with status 1"),
    "empty": ("", {}, "No case was collected"),
    "skips_itself": ("import pytest\npytest.importorskip('absent')", {}, "No case was collected"),
    "all_skipped": (SKIP, {}, "None of the 1 cases passed"),
    "fewer": (PASS + SKIP, {"cases": 2}, "1 cases passed, fewer than the 2 recorded"),
    "exits": ("import os\ndef test_a(): os._exit(0)", {}, "before it finished the session"),
    "fixed": (TWO, {"expected_failures": {"test_b": "why"}}, "test_b no longer fails"),
    "gone": (PASS, {"excluded_cases": {"test_b": "why"}}, "test_b, which no longer exists"),
}
CONFIG = """\
verl_config:
  install_commands: ["pip install pytest absent && touch {folder}/ran"]
  env_vars: ['X=/opt/x', 'IN_CONFIG=ë 日本', 'LD_LIBRARY_PATH="${{X}}/lib:$LD_LIBRARY_PATH"']
  ci_model_cache: {folder}/flat
  required_models: [Org/Tiny]
  required_datasets: [Org/Rows]
"""


def target(name):
    return f"//ci:cpu/tests/test_{name}_on_cpu"


class Suites(Workspace):
    def __init__(self, folder, hub):
        super().__init__(folder)
        self.hub, self.checkout, self.flat = hub, folder / "verl", folder / "flat"
        self.env |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(folder / "hf"), "HF_TOKEN": ""}
        self.env["HF_HUB_OFFLINE"] = "0"
        self.write("images/BUILD.bazel", 'load("//:defs.bzl", "verl_image")\nverl_image("toy_cpu")')
        self.write("ci/BUILD.bazel", 'load("//:defs.bzl", "verl_suites")\nverl_suites("verl")')
        self.write("ci/verl_config.yml", CONFIG.format(folder=folder))
        self.catalog()
        self.write(self.checkout / "verl/version/version", "0.0.1")
        self.write(self.checkout / "verl/nonce", self.nonce)
        self.write(self.checkout / "tests/test_kernel.py", PASS)
        for name, (text, _, _) in FILES.items():
            self.write(self.checkout / f"tests/test_{name}_on_cpu.py", text)
        hub.publish_on_hub(
            "dataset", "Org/Rows", "d" * 40, {"train.csv": b"rows", "README.md": b"card"}
        )
        self.publish_model("1")

    def catalog(self, **more):
        files = {f"test_{name}_on_cpu.py": record for name, (_, record, _) in FILES.items()}
        images = dict.fromkeys(("cpu", "rocm", "cuda"), "toy_cpu")
        self.write(
            "ci/suites.yaml", json.dumps({"format": 1, "images": images, "files": files} | more)
        )

    def publish_model(self, digit):
        self.hub.publish_on_hub(
            "model", "Org/Tiny", digit * 40, {"w.safetensors": f"weights{digit}".encode()}
        )
        self.write(self.flat / "Tiny/w.safetensors", f"weights{digit}")

    def test(self, *arguments, **options):
        flags = [f"--repo_env=VERL_CHECKOUT={self.checkout}", "--keep_going"]
        return self.bazel("test", *flags, *arguments, **options)

    def result(self, name, file="test.log"):
        return self.folder / "bazel-testlogs" / target(name)[2:].replace(":", "/") / file

    def tests_run(self):
        return len([name for name in self.executed("TestRunner") if name != "test.xml"])


@pytest.fixture(scope="module")
def suites(tmp_path_factory):
    with FileServer() as hub:
        space = Suites(tmp_path_factory.mktemp("suites"), hub)
        try:
            space.bazel("run", "//tools:lock", "--", "models")
            space.first_run = space.test("//ci:verl", succeeds=False)
            # Tests run some of these targets again, which replaces their results.
            space.reports = {
                name: ElementTree.parse(space.result(name, "test.xml")) for name in FILES
            }
            checkout = f"--repo_env=VERL_CHECKOUT={space.checkout}"
            space.summary = space.bazel("run", checkout, "//ci:summary")
            yield space
        finally:
            space.remove()


@pytest.fixture(autouse=True)
def undo_edits(suites):
    with (
        suites.restored(),
        suites.hub.restored(),
        restored_folder(suites.checkout),
        restored_folder(suites.flat),
    ):
        yield


@pytest.mark.parametrize("name", FILES)
def test_each_file_gets_its_verdict(suites, name):
    fault = FILES[name][2]
    assert re.search(rf"{target(name)} +{'FAILED' if fault else 'PASSED'}", suites.first_run)
    report = suites.reports[name]
    messages = " ".join(failure.get("message") for failure in report.iter("failure"))
    assert fault in messages if fault else not messages


def test_junit_has_each_case(suites):
    report = suites.reports["green"]
    assert [case.get("name") for case in report.iter("testcase")] == ["test_a", "test_b"]


def test_the_summary_says_what_ran_and_what_did_not(suites):
    for line in (
        "Source: verl 0.0.1, a local checkout",
        "Files: 13 run, 8 failed",
        f"Used: models/Org/Tiny at {'1' * 40}",
        "tests/test_kernel.py: needs GPUs",
        "test_left_out_on_cpu.py::test_b: why not",
        "pytest: met by pytest",
        "absent: NOT met by any locked package",
    ):
        assert line in suites.summary
    assert not (suites.folder.parent / "ran").exists()


def test_runs_are_private_and_leave_nothing_behind(suites):
    suites.test("--runs_per_test=3", target("litter"))
    assert suites.tests_run() == 3
    assert not list(suites.checkout.rglob("litter")) and not Path("/tmp/litter").exists()
    assert subprocess.run(["pgrep", "-f", "^sleep 271828"], check=False).returncode == 1


def test_a_filter_and_arguments_reach_pytest(suites):
    suites.test("--test_filter=test_a", "--test_arg=--setup-show", target("green"))
    assert "1 passed, 1 deselected" in suites.result("green").read_text()
    suites.test("--test_filter=typo", target("green"), succeeds=False)
    assert "The filter selects no case" in suites.result("green").read_text()


def test_a_timeout_ends_every_process(suites):
    slow = "import subprocess\ndef test_a(): subprocess.run(['sleep', '314159'])"
    suites.write(suites.checkout / "tests/test_slow_on_cpu.py", slow)
    assert "TIMEOUT" in suites.test("--test_timeout=4", target("slow"), succeeds=False)
    assert subprocess.run(["pgrep", "-f", "^sleep 314159"], check=False).returncode == 1
    assert suites.executed("PackLayer") == []


def test_a_changed_model_reruns_only_its_targets(suites):
    both = [target("green"), target("tree")]
    suites.test(*both)
    suites.test(*both)
    assert suites.tests_run() == 0
    suites.publish_model("2")
    assert "nothing changed" in suites.bazel("run", "//tools:lock", "--", "models")
    suites.bazel("run", "//tools:lock", "--", "models", "--upgrade", "Org/Tiny")
    assert re.search(rf"{target('green')} +\(cached\)", suites.test(*both))
    assert suites.tests_run() == 1


def test_a_model_damaged_later_stops_its_targets_before_they_start(suites):
    suites.write(suites.flat / "Tiny/w.safetensors", "weights9")
    output = suites.test(target("green"), target("tree"), succeeds=False)
    assert re.search(r"(?s)model Org/Tiny .*CI cache .*has SHA-256", output)
    assert re.search(rf"{target('tree')} +FAILED TO BUILD", output)
    assert re.search(rf"{target('green')} .*PASSED", output)


def test_the_gpu_suite_never_passes_without_a_gpu(suites):
    if Path("/dev/kfd").exists() or Path("/dev/nvidiactl").exists():
        pytest.skip("this machine has a GPU")
    assert "not run: this machine has no" in suites.test("//ci:verl_gpu", succeeds=False)


def test_an_exclusion_of_a_file_lapses(suites):
    suites.catalog(excluded_files={"test_kernel.py": {"reason": "why", "missing_module": "json"}})
    output = suites.test("//ci:inventory", succeeds=False)
    assert "excluded for lack of json, which the image now has" in output


def test_a_git_source_is_pinned_by_commit(suites):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        return subprocess.check_output(
            ["git", *identity, *arguments], cwd=suites.checkout, text=True
        )

    for arguments in (["init"], ["add", "."], ["commit", "-m", "one"]):
        git(*arguments)
    commit = git("rev-parse", "HEAD").strip()
    suites.write(suites.checkout / "tests/test_green_on_cpu.py", FAIL)
    git("commit", "-am", "two")
    source = f"verl_config:\n  repo_url: {suites.checkout.as_uri()}\n  repo_tag: {commit[:7]}\n"
    suites.edit("ci/verl_config.yml", "verl_config:\n", source)
    assert "//tools:lock -- models" in suites.bazel("test", "//ci:verl", succeeds=False)
    suites.bazel("run", "//tools:lock", "--", "models")
    suites.bazel("test", target("green"))
    assert f"(commit {commit})" in suites.result("green").read_text()

"""How verl-check compares and reports, with the CPU in place of a GPU. Runs inside the image."""

import json
import os
import resource
import sys
import time
import types
from importlib.machinery import ModuleSpec
from pathlib import Path

import psutil
import pytest
import torch
from verl_check import collectives, driver, features, integrations, kernels, node, packages
from verl_check.catalog import CHECKS, Check
from verl_check.command import report
from verl_check.compare import compare
from verl_check.outcome import CheckFailedError, CheckSkippedError
from verl_check.tiny_model import save_tiny_model

PROBES = """
import os, subprocess, sys, time
from verl_check.outcome import CheckFailedError, CheckSkippedError

def fine(): print("noise"); return "all is well."
def amd(): return "amdgpu runs ROCm's HIP."
def absent(): raise CheckSkippedError("it is not installed.")
def wrong(): raise CheckFailedError("it is\\ntoo small.", "enlarge it.")
def raises(): raise OSError("no such library")
def crashes(): print("about to", flush=True); os.kill(os.getpid(), 11)
def exits(): os._exit(0)
def hangs():
    child = subprocess.Popen(["sleep", "600"])
    open(os.environ["CHILD"], "w").write(str(child.pid))
    time.sleep(600)
"""
# Loaded by each process of the group, it spoils one value of the second process's sums.
FAULTY_LINK = """
import torch.distributed as dist
real = dist.all_reduce
def all_reduce(values):
    real(values)
    values[3] += dist.get_rank()
dist.all_reduce = all_reduce
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs checks that are made of the probes above, under the names of real checks."""
    (tmp_path / "probes.py").write_text(PROBES)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("CHILD", str(tmp_path / "child"))

    def with_probes(*arguments, **probes):
        real = {check.name: check for check in CHECKS}
        checks = [
            Check(n, f"probes:{p}", 60, "general fix.", real[n].gpu, ("rocm",) * real[n].gpu)
            for n, p in probes.items()
        ]
        return report(checks, arguments), capsys.readouterr().out

    return with_probes


def test_each_check_gets_one_line_and_a_failure_gives_status_1(run):
    status, printed = run(versions="fine", caches="wrong", ray="absent")
    assert (status, [" ".join(line.split()) for line in printed.splitlines()]) == (
        1,
        [
            "ok versions all is well.",
            "failed caches it is too small. Fix: enlarge it.",
            "skipped ray it is not installed.",
            "1 ok, 1 failed, 1 skipped",
        ],
    )
    assert run(versions="fine", ray="absent")[0] == 0


@pytest.mark.parametrize(
    ("probe", "cause"),
    [
        ("raises", "OSError: no such library"),
        ("crashes", "signal 11 (Segmentation fault). Last output: about to"),
        ("exits", "ended with status 0"),
    ],
)
def test_a_crash_is_a_finding_and_the_next_check_still_runs(run, probe, cause):
    status, printed = run("--json", versions=probe, caches="fine")
    found = json.loads(printed)
    first, second = found["checks"]
    assert (status, found["ok"], first["status"], second["status"]) == (1, False, "failed", "ok")
    assert cause in first["detail"]
    assert first["fix"] == "general fix."


def test_a_hang_is_a_finding_and_leaves_no_process(run, tmp_path):
    status, printed = run("--time-limit=3", versions="hangs")
    assert (status, "did not finish within 3 s" in printed) == (1, True)
    child = int((tmp_path / "child").read_text())
    while psutil.pid_exists(child) and psutil.Process(child).status() != "zombie":
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("arguments", "status", "statuses"),
    [
        ([], 1, ["ok", "failed", "skipped"]),
        (["--no-gpu"], 0, ["ok", "skipped", "skipped"]),
        (["--only=matmul"], 1, ["failed", "skipped"]),
    ],
)
def test_without_a_usable_gpu_the_other_gpu_checks_are_skipped(run, arguments, status, statuses):
    found, printed = run("--json", *arguments, versions="fine", driver="wrong", matmul="crashes")
    assert (found, [check["status"] for check in json.loads(printed)["checks"]]) == (
        status,
        statuses,
    )


def test_a_check_that_is_untried_on_this_vendor_says_so(run):
    assert "never been run" in run(driver="amd", matmul="fine")[1].splitlines()[1]
    assert "never been run" not in run(driver="fine", matmul="fine")[1]


@pytest.mark.parametrize(
    ("found", "cause"),
    [([1, 2.1], "is wrong"), ([1, torch.nan], "NaN"), ([0, 0], "is wrong"), ([[1, 2]], "shape")],
)
def test_a_wrong_result_fails(found, cause):
    expected = torch.tensor([1.0, 2.0])
    assert compare("it", torch.tensor([1, 2.01]), expected, 0.01) == pytest.approx(0.005, abs=1e-6)
    with pytest.raises(CheckFailedError, match=cause):
        compare("it", torch.tensor(found), expected, 0.01)


def test_one_wrong_value_of_a_matmul_is_found(monkeypatch):
    monkeypatch.setattr(kernels, "gpus", lambda: ["cpu"])
    assert "agrees" in kernels.matmul()
    monkeypatch.setattr(
        torch, "matmul", lambda a, b: torch.mm(a, b).index_fill(0, torch.tensor(5), 0)
    )
    with pytest.raises(CheckFailedError, match="float32 matmul on cpu is wrong"):
        kernels.matmul()


@pytest.fixture
def flash_attn(monkeypatch):
    """Puts torch's own attention in its place, with a fault if one is asked for."""

    def install(fault):
        def varlen(q, k, v, starts, *_, causal):
            if fault == "subset" and q.shape[-1] != 64:
                raise RuntimeError("add them to --//third_party/flash_attention:head_dims")
            k = k.detach() + (k - k.detach()) * (0.9 if fault == "backward" else 1)
            pieces = zip(*(x.tensor_split(starts[1:-1].long()) for x in (q, k, v)), strict=True)
            sdpa = torch.nn.functional.scaled_dot_product_attention
            masked = causal and fault != "forward"
            results = [sdpa(*(x.transpose(0, 1) for x in p), is_causal=masked) for p in pieces]
            return torch.cat(results, 1).transpose(0, 1)

        module = types.SimpleNamespace(flash_attn_varlen_func=varlen, __spec__=ModuleSpec("", None))
        monkeypatch.setitem(sys.modules, "flash_attn", module)

    monkeypatch.setattr(packages, "gpus", lambda: ["cpu"])
    return install


@pytest.mark.parametrize(("fault", "size"), [(None, 128), ("subset", 64)])
def test_right_attention_passes_with_the_first_head_size_that_was_built(flash_attn, fault, size):
    flash_attn(fault)
    assert f"head size {size} " in packages.flash_attention()


@pytest.mark.parametrize(
    ("fault", "cause"), [("forward", "^attention on cpu"), ("backward", "^the gradient of k")]
)
def test_wrong_attention_fails(flash_attn, fault, cause):
    flash_attn(fault)
    with pytest.raises(CheckFailedError, match=cause):
        packages.flash_attention()


def test_a_package_that_is_not_installed_is_skipped():
    with pytest.raises(CheckSkippedError, match="DeepEP is not installed"):
        collectives.deepep()


def test_an_all_reduce_gives_its_bandwidth_or_its_wrong_sums(monkeypatch, tmp_path):
    monkeypatch.setattr(collectives, "gpus", lambda: ["cpu", "cpu"])
    assert "over 2 devices is right; the bus bandwidth is" in collectives.all_reduce()
    (tmp_path / "sitecustomize.py").write_text(FAULTY_LINK)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(CheckFailedError, match=r"^1 of the \d+ sums"):
        collectives.all_reduce()


@pytest.mark.parametrize(
    ("version", "error", "fix"),
    [
        (12080, 0, "upgrade the host's driver to 580"),
        (13000, 802, "nvidia-fabricmanager"),
        (13010, 804, "data-centre"),
        (13000, 100, "--gpus all.*CUDA_VISIBLE_DEVICES=''"),
    ],
)
def test_a_driver_that_cannot_run_torch_has_a_fix(monkeypatch, version, error, fix):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "supports CUDA 13.1" in driver.judge_nvidia_driver(13010, 0, "13.0")
    with pytest.raises(CheckFailedError) as failure:
        driver.judge_nvidia_driver(version, error, "13.0")
    assert all(part in failure.value.fix for part in fix.split(".*"))


@pytest.mark.parametrize(
    ("built_for", "runs", "does_not"),
    [
        ("sm_80", "sm_86", "sm_90"),
        ("sm_86", "sm_89", "sm_80"),
        ("sm_100a", "sm_100", "sm_103"),
        ("sm_100f", "sm_103", "sm_120"),
        ("gfx942", "gfx942", "gfx90a"),
    ],
)
def test_each_gpu_must_suit_the_images_architectures(built_for, runs, does_not):
    assert "run on each GPU" in driver.judge_architectures([runs], [built_for])
    with pytest.raises(CheckFailedError, match=f"GPU 1 is {does_not}"):
        driver.judge_architectures([runs, does_not], [built_for])


def test_the_limit_on_locked_memory_matters_only_with_infiniband(monkeypatch, tmp_path):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (8 << 20, 8 << 20))
    assert "8 MiB" in node.locked_memory(tmp_path)
    (tmp_path / "uverbs0").touch()
    with pytest.raises(CheckFailedError, match="8 MiB") as failure:
        node.locked_memory(tmp_path)
    assert "--ulimit memlock=-1" in failure.value.fix


def test_too_few_open_files_fail(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (1024, 1024))
    with pytest.raises(CheckFailedError, match="may open 1024 files"):
        node.open_files()


def test_a_cache_that_cannot_be_written_is_named_and_none_is_created(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "new/hub"))
    assert "writable" in node.caches()
    assert not os.listdir(tmp_path)
    monkeypatch.setenv("HF_HOME", str(Path("/usr/hub")))
    with pytest.raises(CheckFailedError, match=r"/usr/hub \(Read-only") as failure:
        node.caches()
    assert failure.value.fix.startswith("set HF_HOME")


def test_sglangs_caches_are_checked_where_it_is_installed(monkeypatch, tmp_path):
    monkeypatch.setenv("SGLANG_CACHE_DIR", "/usr/sglang")
    assert "SGLANG" not in node.caches()
    (tmp_path / "sglang.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(CheckFailedError, match="/usr/sglang"):
        node.caches()


def test_an_unavailable_feature_is_listed_with_its_reason():
    probes = {"a": int, "b": lambda: __import__("absent.part"), "c": lambda: 1 / 0, "d": int}
    assert features.features(probes) == (
        "available: a; d. Unavailable: b (absent is not installed); c (division by zero)."
    )


def test_rollout_and_the_bridge_are_skipped_without_their_packages():
    with pytest.raises(CheckSkippedError, match="neither vLLM nor SGLang"):
        integrations.rollout()
    with pytest.raises(CheckSkippedError, match="Megatron-Bridge is not installed"):
        integrations.megatron_bridge()


@pytest.mark.parametrize(
    ("library", "has_gpu", "outcome"),
    [
        ("libcuda.so.1", False, CheckSkippedError),
        ("libcuda.so.1", True, ImportError),
        ("libnuma.so.1", False, ImportError),
    ],
)
def test_only_a_missing_driver_excuses_an_import(monkeypatch, library, has_gpu, outcome):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    with pytest.raises(outcome), integrations.skip_if_it_needs_a_driver("it"):
        raise ImportError("no kernels") from OSError(f"{library}: cannot open shared object file")


def test_an_engines_wrong_log_probabilities_fail(tmp_path):
    model, prompt = save_tiny_model(tmp_path), [2, 3, 4]
    options = {"max_new_tokens": 4, "output_logits": True, "return_dict_in_generate": True}
    made = model.generate(torch.tensor([prompt]), **options)
    tokens = made.sequences[0, len(prompt) :].tolist()
    found = [each.log_softmax(-1).max().item() for each in made.logits]
    assert "agrees" in packages.compare_generated("SGLang", model, prompt, tokens, found)
    with pytest.raises(CheckFailedError, match="SGLang's tokens is wrong"):
        packages.compare_generated("SGLang", model, prompt, tokens, [each - 1 for each in found])

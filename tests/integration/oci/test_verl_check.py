"""verl-check in a built image, as a user with no passwd entry, on a read-only root, offline."""

import json
import os

import pytest

from support.images import ImageShell


@pytest.fixture(scope="module")
def shell(shared_store):
    return ImageShell(os.environ["IMAGE"], shared_store)


def check(shell, arguments, **options):
    """The exit status, and each check's result by its name."""
    printed = shell(f"HOME=/tmp verl-check --json {arguments} && echo 0 || echo $?", **options)
    report, _, status = printed.rpartition("\n")
    return int(status), {result["name"]: result for result in json.loads(report)["checks"]}


def test_everything_that_needs_no_gpu_passes(shell):
    status, results = check(shell, "--no-gpu")
    assert [result["detail"] for result in results.values() if result["status"] == "failed"] == []
    passed = {name for name, result in results.items() if result["status"] == "ok"}
    vendor = shell.image.settings()["Labels"]["verlforge.vendor"]
    by_vendor = {"cpu": set(), "rocm": {"rollout"}, "cuda": {"rollout", "megatron-bridge"}}
    assert passed == by_vendor[vendor] | {
        "features",
        "versions",
        "shared-memory",
        "open-files",
        "locked-memory",
        "caches",
        "ray",
        "grpo",
    }
    assert status == 0
    available, _, unavailable = results["features"]["detail"].partition("Unavailable: ")
    for feature in ("Megatron async_save", "dynamic context parallelism"):
        assert (f"{feature};" in available) == (vendor != "cpu")
    assert "dynamic context parallelism with experts (" in unavailable
    has_vllm = " vllm " in results["versions"]["detail"]
    assert ("QAT rollout in vLLM" in available) == has_vllm
    if vendor == "rocm":
        assert "transformer_engine" in results["megatron-bridge"]["detail"]


def test_a_tiny_shared_memory_fails_with_the_fix(shell):
    status, results = check(shell, "--only=shared-memory", shm_bytes=64 << 20)
    assert (status, results["shared-memory"]["status"]) == (1, "failed")
    assert "64 MiB free" in results["shared-memory"]["detail"]
    assert "--shm-size" in results["shared-memory"]["fix"]


def test_only_an_image_for_gpus_fails_without_one(shell):
    status, results = check(shell, "--only=matmul")
    for_gpus = shell.image.settings()["Labels"]["verlforge.vendor"] != "cpu"
    assert (status, results["driver"]["status"]) == ((1, "failed") if for_gpus else (0, "skipped"))
    assert results["matmul"]["status"] == "skipped"

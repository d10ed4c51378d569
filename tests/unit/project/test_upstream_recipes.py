"""The upstream recipes' own commands and settings, on small trees in place of the real sources."""

import dataclasses
import subprocess
from pathlib import Path

import pytest

from support import made_up_lock
from support.shipped import inside_shipped
from verlforge.config.definition import load_definition
from verlforge.config.source_set import SourceSet
from verlforge.config.suite_files import SuiteFiles
from verlforge.config.suite_lock import read_suite_lock, write_suite_lock
from verlforge.plan.image_settings import SettingsPlanner
from verlforge.plan.native import BuildPlanner, build_environment
from verlforge.plan.suites import SuitePlanner
from verlforge.plan.targets import SharedTargets

UPSTREAM = SourceSet.UPSTREAM
AOTRITON_HASHES = {
    "gfx942": "0a7bcee19d3bb6d548732248c3234f7b92736c2ab7a7aae65294b87a7fd64c06",
    "gfx950": "c1ba3bfe84217fd67df3dd1f8b67c80a7f7b33d0ad4d74b41d6567036e032ace",
}


@pytest.fixture(autouse=True)
def shipped(tmp_path, monkeypatch):
    with inside_shipped(tmp_path, monkeypatch):
        yield


def locked(name):
    made_up_lock.lock_stack(definition := load_definition(name, UPSTREAM))
    return definition, definition.current_lock()


def prepare_transformer_engine(build, release, hashes, files=()):
    """Runs the recipe's commands with `build` as /build. Each download holds its own name."""
    recipe = load_definition("rocm", UPSTREAM).recipes["transformer_engine"].build
    cmake = "\n".join([f'set(__AOTRITON_VER "{release}")', "${__AOTRITON_VER}", *hashes])
    tree = {
        "src/transformer_engine/common/aotriton/CMakeLists.txt": cmake,
        "src/3rdparty/aotriton/requirements.txt": "",
        **{f"files/{Path(url).name}": Path(url).name for url in recipe.downloads},
        **dict(files),
    }
    for name, text in tree.items():
        (build / name).parent.mkdir(parents=True, exist_ok=True)
        (build / name).write_text(text)
    script = "\n".join([*getattr(recipe, "checks", []), *recipe.prepare])
    command = ["bash", "-euo", "pipefail", "-c", script.replace("/build/", f"{build}/")]
    return subprocess.run(command, cwd=build / "src", capture_output=True, text=True, check=False)


@pytest.mark.parametrize("release", ["0.11.1b", "0.11.2b"])
def test_cmake_finds_aotritons_kernels_under_either_release(tmp_path, release):
    result = prepare_transformer_engine(tmp_path / "b", release, AOTRITON_HASHES.values())
    assert result.returncode == 0, result.stderr
    for gpu in AOTRITON_HASHES:
        wanted = tmp_path / f"b/files/{release}/aotriton-{release}-images-amd-{gpu}.tar.gz"
        assert gpu in wanted.read_text()


@pytest.mark.parametrize("kept", AOTRITON_HASHES)
def test_a_commit_that_needs_other_kernels_is_refused(tmp_path, kept):
    result = prepare_transformer_engine(tmp_path / "b", "0.12b", [AOTRITON_HASHES[kept]])
    assert result.returncode == 1
    assert "correct build.downloads" in result.stdout


def test_every_listing_of_aiters_generator_is_sorted(tmp_path):
    generator = "src/3rdparty/aiter/hsa/codegen.py"
    before = "a = [f(x) for x in os.listdir(top())]\nb = glob.glob(\n  join(a), recursive=True\n)\n"
    after = (
        "a = [f(x) for x in sorted(os.listdir(top()))]\n"
        "b = sorted(glob.glob(\n  join(a), recursive=True\n))\n"
    )
    files = {generator: before}
    prepare_transformer_engine(tmp_path / "b", "0.11.1b", AOTRITON_HASHES.values(), files)
    assert (tmp_path / "b" / generator).read_text() == after


def test_trtllm_clears_the_architecture_list_at_run_time_but_not_for_deepep():
    definition, lock = locked("trtllm")
    builds = BuildPlanner(definition, lock, SharedTargets())
    assert "TORCH_CUDA_ARCH_LIST=" in SettingsPlanner(definition, builds, "").config().Env
    assert build_environment(definition, lock, "deepep")["TORCH_CUDA_ARCH_LIST"] == "9.0;10.0;12.0"


def test_the_suites_leave_out_what_needs_vllm_and_ignore_exclusions_of_absent_files():
    locked("verl_ci")
    made_up_lock.lock_suites(files := SuiteFiles.of(UPSTREAM))
    lock = read_suite_lock(files.lock)
    present = {"utils/test_server_profiler.py": [], "utils/test_shared_memory.py": []}
    source = dataclasses.replace(lock.source, tests=present)
    write_suite_lock(dataclasses.replace(lock, source=source), files.lock)
    plan = SuitePlanner(UPSTREAM).plan()
    assert list(plan.excluded_files) == ["tests/utils/test_shared_memory.py"]
    assert {test.name: list(test.excluded_cases) for test in plan.tests} == {
        "gpu/tests/utils/test_server_profiler": [
            "TestServerProfilerFunctionality::test_vllm_start_stop_profile"
        ]
    }

"""Every image is an ordinary system, for any user and on a read-only root."""

import json
import os
from pathlib import Path

import pytest

from support.images import ImageShell
from verlforge.core.lockfile import read_lock


@pytest.fixture(scope="module")
def shell(shared_store):
    return ImageShell(os.environ["IMAGE"], shared_store)


@pytest.fixture(scope="module")
def lock():
    return read_lock(Path(os.environ["LOCK"]))


def test_dpkg_lists_exactly_the_locked_debs_as_installed(shell, lock):
    listed = shell("dpkg-query -W -f '${db:Status-Abbrev}${Package} ${Version}\\n'").splitlines()
    assert sorted(listed) == sorted(f"ii {f.name} {f.version}" for f in lock.files("image", "deb"))
    assert shell("dpkg --audit; dpkg --verify bash coreutils; dpkg -S /usr/bin/ls") == (
        "coreutils: /usr/bin/ls"
    )


def test_pip_lists_every_locked_package_once(shell, lock):
    listed = json.loads(shell("pip list --format=json"))
    names = [entry["name"].lower().replace("_", "-").replace(".", "-") for entry in listed]
    from_pypi = {file.name for file in lock.files("image", "wheel", "sdist")}
    assert from_pypi < set(names)
    from_conda = any(file.name == "pytorch" for file in lock.files("image", "conda"))
    assert "torch" in names and ("torch" in from_pypi) != from_conda


def test_every_requirement_holds_except_those_set_aside(shell):
    known = (
        "No broken requirements",
        "megatron-bridge ",
        "sglang 0.5.12 has requirement transformers==5.6.0",
        "sglang 0.5.12 requires flash-attn-4",
        # Its WHEEL file has another tag than its file name, under which pip installs it.
        "transformer_engine_cu13 2.12.0 is not supported on this platform",
    )
    complaints = shell("pip check || true").splitlines()
    assert complaints and [line for line in complaints if not line.startswith(known)] == []


def test_console_scripts_run_even_in_a_login_shell(shell):
    assert shell("bash -lc 'ray --version && torchrun --help'").startswith("ray, version")


def test_certificates_are_trusted(shell):
    assert int(shell("grep -c BEGIN /etc/ssl/certs/ca-certificates.crt")) > 100
    count = shell.python("import ssl; print(len(ssl.create_default_context().get_ca_certs()))")
    assert int(count) > 100


def test_the_loaders_cache_is_filled(shell):
    assert "libstdc++.so.6" in shell("ldconfig -p")


def test_it_has_what_cluster_jobs_expect(shell):
    assert shell("wget --version").startswith("GNU Wget")
    assert "hostname node1" in shell("ssh -G node1 2>&1", uid=0, gid=0).splitlines()
    # NCCL, RCCL and NVSHMEM look up these functions in libraries that they open by name.
    functions = {
        "libibverbs.so.1": "ibv_get_device_list",
        "libmlx5.so.1": "mlx5dv_is_supported",
        "librdmacm.so.1": "rdma_create_id",
        "libnuma.so.1": "numa_available",
    }
    load = f"import ctypes; print(len([ctypes.CDLL(l)[f] for l, f in {functions}.items()]))"
    assert shell.python(load) == "4"
    assert "driver mlx5" in shell("cat /etc/libibverbs.d/*").splitlines()


def test_cc_and_cxx_make_programs(shell):
    source = "echo 'int main() { return 0; }' > a.c"
    assert shell(f"{source} && cc a.c && ./a.out && c++ a.c && ./a.out && echo ran") == "ran"


def test_verl_imports_without_compiling_anything(shell):
    compiled = shell.python("""
from importlib.machinery import SourceFileLoader as Loader
sources, original = [], Loader.source_to_code
Loader.source_to_code = lambda self, *more: sources.append(self.path) or original(self, *more)
import verl.trainer.main_ppo
# amdsmi is a link into a deb.
print(verl.__version__, [s for s in sources if s.startswith(("/opt", "/w")) and "amdsmi" not in s])
""")
    assert compiled.splitlines()[-1] == "0.9.1 []"


def test_qwen_vl_utils_reads_a_video(shell):
    shape = shell.python("""
import av, numpy, qwen_vl_utils
with av.open("v.mp4", "w") as video:
    stream = video.add_stream("mpeg4", rate=10, width=64, height=48)
    for shade in range(30):
        picture = numpy.full((48, 64, 3), shade * 8, numpy.uint8)
        video.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
    video.mux(stream.encode())
read = qwen_vl_utils.vision_process.VIDEO_READER_BACKENDS["torchvision"]
frames, facts, _ = read({"video": "v.mp4", "nframes": 4, "video_start": 1, "video_end": 2})
shades = [round(frame.float().mean().item() / 8) for frame in frames]
print(list(frames.shape), facts["total_num_frames"], shades)
""")
    assert shape.splitlines()[-1] == "[4, 3, 48, 64] 11 [10, 13, 17, 20]"


def test_files_are_readable_by_any_user(shell):
    assert shell("find /opt /workspace ! -type l ! -perm -o=r") == ""


def test_it_starts_bash_in_verls_source(shell):
    settings = shell.image.settings()
    assert (settings["Cmd"], settings["WorkingDir"]) == (["/bin/bash"], "/workspace/verl")
    assert shell("cat /workspace/verl/verl/version/version") == "0.9.1"

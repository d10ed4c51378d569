"""Finding GPUs, on made-up device trees: no test machine has one."""

import pytest

from verlforge.image.gpus import find_gpus


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize("vendor", ["cpu", "rocm", "cuda"])
def test_no_device_means_no_gpu(tmp_path, vendor):
    assert find_gpus(vendor, tmp_path).models == []


def test_amd_gpus_are_told_from_the_processors_node(tmp_path):
    nodes = tmp_path / "sys/class/kfd/kfd/topology/nodes"
    write(nodes / "0/properties", "cpu_cores_count 64\ngfx_target_version 0\n")
    write(nodes / "1/properties", "gfx_target_version 90402\ndevice_id 29857\n")
    write(nodes / "2/properties", "gfx_target_version 90010\ndevice_id 29711\n")
    write(tmp_path / "sys/module/amdgpu/version", "6.14.14\n")
    write(tmp_path / "dev/kfd", "")
    write(tmp_path / "dev/dri/renderD128", "")
    gpus = find_gpus("rocm", tmp_path)
    assert gpus.models == ["gfx942 (device 0x74a1)", "gfx90a (device 0x740f)"]
    assert gpus.driver == "amdgpu 6.14.14"
    assert [mount.target for mount in gpus.mounts if mount.device] == ["/dev/dri", "/dev/kfd"]


def test_nvidias_driver_libraries_are_passed_in_and_the_toolkits_are_not(tmp_path, monkeypatch):
    cache = "".join(
        f"\t{n} (libc6,x86-64) => /l/{n}\n" for n in ("libcuda.so.1", "libcudart.so.13")
    )
    for name, output in (("nvidia-smi", "NVIDIA H100, 580.65.06"), ("ldconfig", cache)):
        write(tmp_path / "bin" / name, f"#!/bin/sh\necho '{output}'").chmod(0o755)
    write(tmp_path / "dev/nvidiactl", "")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    gpus = find_gpus("cuda", tmp_path)
    assert (gpus.models, gpus.driver) == (["NVIDIA H100"], "nvidia 580.65.06")
    libraries = [mount.target for mount in gpus.mounts if "lib64" in mount.target]
    assert libraries == ["/usr/local/nvidia/lib64/libcuda.so.1"]
    assert gpus.environment({})["LD_LIBRARY_PATH"] == "/usr/local/nvidia/lib64"

"""Finding GPUs, on made-up device trees: no test machine has one."""

import pytest

from verlforge.core.errors import UserError
from verlforge.sandbox.gpus import find_gpus, first_gpus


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


@pytest.fixture
def nvidia(tmp_path, monkeypatch):
    def machine(driver="580.65.06", devices=("nvidiactl", "nvidia0", "nvidia-uvm", "gdrdrv")):
        paths = ("/first/libcuda.so.1", "/first/libcudart.so.13", "/second/libcuda.so.1")
        cache = "".join(f"\t{p.rpartition('/')[2]} (libc6,x86-64) => {p}\n" for p in paths)
        for name, output in (("nvidia-smi", f"NVIDIA H100, {driver}"), ("ldconfig", cache)):
            write(tmp_path / "bin" / name, f"#!/bin/sh\necho '{output}'").chmod(0o755)
        for device in devices:
            write(tmp_path / "dev" / device, "")
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
        return find_gpus("cuda", tmp_path)

    return machine


def test_the_driver_library_that_the_loader_takes_is_passed_in_and_the_toolkits_are_not(nvidia):
    gpus = nvidia()
    assert (gpus.models, gpus.driver) == (["NVIDIA H100"], "nvidia 580.65.06")
    libraries = {m.target: str(m.source) for m in gpus.mounts if "lib64" in m.target}
    assert libraries == {"/usr/local/nvidia/lib64/libcuda.so.1": "/first/libcuda.so.1"}
    assert gpus.environment({}, {})["LD_LIBRARY_PATH"] == "/usr/local/nvidia/lib64"


def test_nvidias_devices_include_gdrcopys(nvidia):
    (gpus := nvidia()).check_devices()
    devices = {mount.target for mount in gpus.mounts if mount.device}
    assert devices == {"/dev/gdrdrv", "/dev/nvidia-uvm", "/dev/nvidia0", "/dev/nvidiactl"}


def test_a_missing_uvm_device_is_an_error_with_a_fix(nvidia):
    with pytest.raises(UserError, match=r"(?s)no /dev/nvidia-uvm.*nvidia-modprobe"):
        nvidia(devices=["nvidiactl"]).check_devices()


@pytest.mark.parametrize("name", ["CUDA", "HIP", "ROCR"])
@pytest.mark.parametrize("value", ["2,3", ""])
def test_the_selection_of_gpus_is_kept(nvidia, name, value):
    env = nvidia().environment({}, {f"{name}_VISIBLE_DEVICES": value, "SECRET": "s"})
    assert env[f"{name}_VISIBLE_DEVICES"] == value
    assert "SECRET" not in env


@pytest.mark.parametrize(
    ("driver", "first"), [("535.1", "/usr/local/cuda/compat"), ("580.1", "/l")]
)
def test_only_an_older_driver_gets_the_forward_compatibility_libraries(nvidia, driver, first):
    image = {"NVIDIA_REQUIRE_CUDA": "cuda>=13.0 driver>=535,driver<536", "LD_LIBRARY_PATH": "/l"}
    assert nvidia(driver).environment(image, {})["LD_LIBRARY_PATH"].split(":")[0] == first


@pytest.mark.parametrize(
    ("vendor", "own", "chosen"),
    [
        ("cuda", {}, {"CUDA": "0,1"}),
        ("cuda", {"CUDA": "4,GPU-ab,7"}, {"CUDA": "4,GPU-ab"}),
        ("rocm", {"ROCR": "5,6,7"}, {"HIP": "0,1"}),
        ("rocm", {"CUDA": "5,6,7"}, {"CUDA": "5,6", "HIP": "5,6"}),
    ],
)
def test_a_test_takes_its_gpus_from_those_that_are_selected(vendor, own, chosen):
    def named(short):
        return {f"{name}_VISIBLE_DEVICES": value for name, value in short.items()}

    assert first_gpus(vendor, 2, 8, named(own)) == named(chosen)


def test_too_few_selected_gpus_are_named():
    with pytest.raises(UserError, match="needs 2 GPUs and this machine has 1, with CUDA_VIS"):
        first_gpus("cuda", 2, 8, {"CUDA_VISIBLE_DEVICES": "3"})

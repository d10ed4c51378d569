"""Finds this machine's GPUs, and what a root needs in order to use them."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from verlforge.core import process
from verlforge.core.errors import UserError
from verlforge.sandbox.sandbox import Mount

DRIVER_FOLDER = "/usr/local/nvidia"
"""Where NVIDIA's container tools also put the driver's files."""
_DRIVER_LIBRARY = re.compile(
    r"\s*(lib(?:cuda|cudadebugger|nvcuvid|nvidia-[\w-]+)\.so\S*) .*x86-64.* => (\S+)"
)
_VISIBLE_DEVICES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_FORWARD_COMPATIBILITY = "/usr/local/cuda/compat"
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"


@dataclass(frozen=True)
class Gpus:
    models: list[str]
    driver: str
    mounts: list[Mount]

    def check_devices(self) -> None:
        """nvidia-smi works without /dev/nvidia-uvm, and CUDA does not."""
        targets = {mount.target for mount in self.mounts}
        if "/dev/nvidiactl" in targets and "/dev/nvidia-uvm" not in targets:
            raise UserError(
                "this machine has no /dev/nvidia-uvm, without which CUDA does not start.",
                "run `nvidia-modprobe -u -c 0`, which creates it.",
            )

    def environment(self, env: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
        """Adds the driver's folders to `env`, and the choice of GPUs from the caller's `own`."""
        env = {**env, **{name: own[name] for name in _VISIBLE_DEVICES if name in own}}
        branch = self.driver.removeprefix("nvidia ").partition(".")[0]
        if f"driver>={branch}," in env.get("NVIDIA_REQUIRE_CUDA", ""):
            # The image supports this older driver only through libraries of its own.
            libraries = [_FORWARD_COMPATIBILITY, env.get("LD_LIBRARY_PATH")]
            env["LD_LIBRARY_PATH"] = ":".join(filter(None, libraries))
        if not any(mount.target.startswith(DRIVER_FOLDER) for mount in self.mounts):
            return env
        folders = {"LD_LIBRARY_PATH": f"{DRIVER_FOLDER}/lib64", "PATH": f"{DRIVER_FOLDER}/bin"}
        return env | {k: ":".join(filter(None, [env.get(k), v])) for k, v in folders.items()}


def first_gpus(vendor: str, count: int, present: int, own: Mapping[str, str]) -> dict[str, str]:
    """Returns variables that select `count` of the GPUs that the caller's `own` ones allow."""
    variable = "CUDA_VISIBLE_DEVICES" if vendor == "cuda" else "HIP_VISIBLE_DEVICES"
    if vendor == "rocm" and "ROCR_VISIBLE_DEVICES" in own:  # HIP counts from what this one leaves.
        present = len(_listed(own["ROCR_VISIBLE_DEVICES"]))
    chosen = own.get(variable, own.get("CUDA_VISIBLE_DEVICES"))
    allowed = list(map(str, range(present))) if chosen is None else _listed(chosen)
    if len(allowed) < count:
        selections = "".join(f", with {k}={v}" for k, v in own.items() if k in _VISIBLE_DEVICES)
        raise UserError(
            f"not run: it needs {count} GPUs and this machine has {len(allowed)}{selections}.",
            "select more of its GPUs." if selections else "run it on a larger machine.",
        )
    names = {variable, *(own.keys() & {"CUDA_VISIBLE_DEVICES"})}
    return dict.fromkeys(sorted(names), ",".join(allowed[:count]))


def _listed(devices: str) -> list[str]:
    return [name for name in re.split(r"[,\s]+", devices) if name not in ("", "-1")]


def find_gpus(vendor: str, host: Path = Path("/")) -> Gpus:
    """With no GPU of that vendor, `models` is empty."""
    finder = {"rocm": _amd, "cuda": _nvidia}.get(vendor)
    gpus = finder(host) if finder else None
    return gpus if gpus and gpus.models else Gpus([], "", [])


def _amd(host: Path) -> Gpus | None:
    if not (host / "dev/kfd").exists():
        return None
    models = []
    for node in sorted(host.glob("sys/class/kfd/kfd/topology/nodes/*/properties")):
        try:
            properties = dict(re.findall(r"(\w+) (\d+)", node.read_text()))
        except PermissionError:  # A GPU that this job's control group was not given.
            continue
        if target := int(properties.get("gfx_target_version", 0)):
            name = f"gfx{target // 10000}{target // 100 % 100:x}{target % 100:x}"
            models.append(f"{name} (device {int(properties.get('device_id', 0)):#x})")
    # A driver that came with the kernel has no version of its own.
    version = host / "sys/module/amdgpu/version"
    driver = version.read_text().strip() if version.exists() else os.uname().release
    return Gpus(models, f"amdgpu {driver}", _devices(host, "dev/kfd", "dev/dri"))


def _nvidia(host: Path) -> Gpus | None:
    search_path = f"{os.environ.get('PATH', '')}:{_SYSTEM_PATH}"
    smi = shutil.which("nvidia-smi", path=search_path)
    if not (smi and (host / "dev/nvidiactl").exists()):
        return None
    query = process.run([smi, "--query-gpu=name,driver_version", "--format=csv,noheader"])
    rows = [line.rpartition(", ") for line in query.stdout.splitlines() if query.status == 0]
    cache = process.run([shutil.which("ldconfig", path=search_path) or "ldconfig", "-p"]).stdout
    # Of two entries with one name, the loader takes the first.
    libraries = {m[1]: m[2] for m in map(_DRIVER_LIBRARY.match, cache.splitlines()[::-1]) if m}
    mounts = [
        *_devices(host, "dev/nvidia*", "dev/gdrdrv"),
        *(Mount(Path(path), f"{DRIVER_FOLDER}/lib64/{name}") for name, path in libraries.items()),
        Mount(Path(smi), f"{DRIVER_FOLDER}/bin/nvidia-smi"),
    ]
    return Gpus([row[0] for row in rows], f"nvidia {rows[0][2]}" if rows else "", mounts)


def _devices(host: Path, *patterns: str) -> list[Mount]:
    paths = sorted(path for pattern in (*patterns, "dev/infiniband") for path in host.glob(pattern))
    devices = [Mount(path, f"/{path.relative_to(host)}", device=True) for path in paths]
    return [*devices, Mount(host / "sys", "/sys")]

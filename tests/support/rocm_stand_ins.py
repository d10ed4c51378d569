"""Stand-ins for the servers of images/rocm_prebuilt: vLLM's ROCm index, AMD's debs and Ubuntu.

The names, versions and paths are those of the real servers. Nothing here holds ROCm code.
"""

import lzma
import re
import tarfile
import zipfile
from pathlib import Path
from urllib.parse import quote

from elftools.elf.elffile import ELFFile
from packaging.utils import canonicalize_name

from support import packages
from support.lab import LAYOUT
from support.services import publish_debs, publish_index
from verlforge.core.lockfile import read_lock, write_lock
from verlforge.sandbox.trees import unpacked

INDEX = "/rocm/0.24.0/rocm723"
WHEELS = "/rocm/commit"
"""The real folder is named after the release's commit."""
ROCM = "opt/rocm-7.2.3"
VERSIONS = {
    "amd-aiter": "0.1.13.post1",
    "amdsmi": "26.2.2+c2d9476115",
    "flash-attn": "2.8.3",
    "torch": "2.11.0+gitd0c8b1f",
    "torchaudio": "2.9.0+eaa9e4e",
    "torchvision": "0.24.1+d801a34",
    "triton": "3.6.0",
    "triton-kernels": "1.0.0",
    "vllm": "0.24.0+rocm723",
}
_TAGS = dict.fromkeys(VERSIONS, "cp312-cp312-manylinux_2_34_x86_64")
_TAGS |= dict.fromkeys(["torch", "triton"], "cp312-cp312-manylinux_2_35_x86_64")
_TAGS |= dict.fromkeys(["amdsmi", "triton-kernels"], "py3-none-any")
_REQUIRES = {
    "amd-aiter": ["einops", "ninja", "packaging", "pandas", "psutil", "pybind11>=3.0.1"],
    "flash-attn": ["einops", "torch"],
    "torch": ["filelock", "fsspec", "jinja2", "networkx", "sympy", "typing-extensions"],
    "torchaudio": ["torch"],
    "torchvision": ["numpy", "pillow", "torch"],
}
KERNELS = {
    "hipblaslt": "lib/hipblaslt/library/TensileLibrary_lazy_{}.dat",
    "hipsparselt": "lib/hipsparselt/library/TensileLibrary_lazy_{}.dat",
    "miopen-hip": "share/miopen/db/{}130.db",
    "rocblas": "lib/rocblas/library/TensileLibrary_lazy_{}.dat",
}
_ARCHITECTURES = ("gfx90a", "gfx942", "gfx950")
_AMDS_DEBS = """
amd-smi-lib hip-dev hip-runtime-amd hipblas hipblas-dev hipblaslt hipblaslt-dev hipcc hipcub-dev
hipfft hiprand hipsolver hipsolver-dev hipsparse hipsparse-dev hipsparselt miopen-hip rccl rocblas
rocm-device-libs rocm-smi-lib rocminfo rocprofiler-sdk rocsolver rocthrust-dev roctracer
"""
_CXX_LIBRARY = "libstdc++.so.6"


def read_plus_as_space(server):
    """vLLM's wheels are on S3, where a link whose %2B has been decoded finds nothing."""

    class Handler(server.RequestHandlerClass):
        def do_GET(self):
            if self.path.startswith(WHEELS):
                self.path = self.path.replace("+", " ")
            super().do_GET()

    server.RequestHandlerClass = Handler


def publish_wheel(server, folder, name, version, files=None, requires=()):
    """Lists it as vLLM does: by a relative link, with `+` escaped and no hash or metadata file."""
    tag = _TAGS.get(name, "py3-none-any")
    wheel = packages.wheel(folder, name.replace("-", "_"), version, {}, requires, tag)
    with zipfile.ZipFile(wheel, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for member, content in (files or {}).items():
            if isinstance(content, Path):
                archive.write(content, member)
            else:
                archive.writestr(member, content)
    server.files[f"{WHEELS}/{wheel.name}"] = wheel.read_bytes()
    link = f'<a href="../../../commit/{quote(wheel.name)}">{wheel.name}</a><br/>'
    server.files[f"{INDEX}/{canonicalize_name(name)}/"] = link.encode()
    wheel.unlink()


def cpu_torch(context, cpu_lock):
    """Returns a prefix with conda-forge's CPU builds of torch and torchvision."""
    files = read_lock(cpu_lock).files("image", "conda")
    paths = dict(zip(context.downloaded(files), (file.sha256 for file in files), strict=True))
    return unpacked(context.store, paths, LAYOUT) / LAYOUT.prefix


def _needed(library):
    with library.open("rb") as stream:
        dynamic = ELFFile(stream).get_section_by_name(".dynamic")
        return [tag.needed for tag in dynamic.iter_tags("DT_NEEDED")]


def _package_files(prefix, *names):
    site = prefix.parents[1] / LAYOUT.site_packages
    found = (path for name in names for path in (site / name).rglob("*") if path.is_file())
    return {str(path.relative_to(site)): path for path in found if path.suffix != ".pyc"}


def _torch_files(prefix):
    """conda keeps the libraries in its prefix. A wheel has them in torch/lib."""
    files = _package_files(prefix, "functorch", "torch", "torchgen")
    pending = [path for path in files.values() if path.suffix == ".so"]
    while pending:
        for name in _needed(pending.pop()):
            library, member = prefix / "lib" / name, f"torch/lib/{name}"
            if library.exists() and member not in files and name != _CXX_LIBRARY:
                files[member] = library
                pending.append(library)
    version = files["torch/version.py"].read_text()
    return files | {"torch/version.py": f"{version}\n__version__ = '{VERSIONS['torch']}'\n"}


def _vllm(sdist):
    """Returns the release's real Python files, and its requirements as its ROCm build sets them."""
    files, lines = {}, []
    with tarfile.open(sdist) as archive:
        for member in archive:
            path = member.name.partition("/")[2]
            if path.startswith("vllm/") and path.endswith(".py"):
                files[path] = archive.extractfile(member).read()
            elif path in ("requirements/common.txt", "requirements/rocm.txt"):
                lines += archive.extractfile(member).read().decode().splitlines()
    requires = [text for line in lines if (text := re.sub("#.*|^-r .*", "", line).strip())]
    pins = [f"{name}=={version}" for name, version in VERSIONS.items() if name != "vllm"]
    return files, [*pins, *requires]


def publish_wheels(server, folder, torch_prefix, vllm_sdist):
    vllm_files, vllm_requires = _vllm(vllm_sdist)
    files = {
        "amd-aiter": {f"aiter_meta/hsa/{gpu}/kernel.co": gpu for gpu in _ARCHITECTURES},
        "torch": _torch_files(torch_prefix),
        "torchvision": _package_files(torch_prefix, "torchvision"),
        "vllm": vllm_files,
    }
    requires = _REQUIRES | {"vllm": vllm_requires}
    for name, version in VERSIONS.items():
        publish_wheel(server, folder, name, version, files.get(name), requires.get(name, ()))


def _deb(folder, name, files, depends="", **options):
    parents = sorted({parent for path in files for parent in Path(path).parents[:-1]})
    members = {f"./{parent}": {"type": tarfile.DIRTYPE, "mode": 0o755} for parent in parents}
    members |= {f"./{path}": content for path, content in files.items()}
    fields = f"Depends: {depends}\n" * bool(depends) + "Maintainer: Test\nDescription: A test\n"
    return packages.deb(folder, name, members, fields, **options)


def publish_rocm(server, gpg, folder, torch_prefix):
    """Like the real torch, the stand-in loads only if it finds a library in /opt/rocm/lib."""
    files = {
        name: {f"{ROCM}/{path.format(gpu)}": b"" for gpu in _ARCHITECTURES}
        for name, path in KERNELS.items()
    }
    library = (torch_prefix / "lib" / _CXX_LIBRARY).read_bytes()
    files["hip-runtime-amd"] = {f"{ROCM}/lib/{_CXX_LIBRARY}": library}
    link = f"#!/bin/sh\nupdate-alternatives --install /opt/rocm rocm /{ROCM} 1\n"
    version, libdrm = {f"{ROCM}/.info/version": b"7.2.3\n"}, "libdrm-amdgpu-amdgpu1"
    debs = [_deb(folder, "rocm-core", version, libdrm, postinst=link)]
    debs += [_deb(folder, name, files.get(name, {}), "rocm-core") for name in _AMDS_DEBS.split()]
    publish_debs(server, gpg, "/rocm/apt/7.2.3", "jammy", debs)
    publish_debs(server, gpg, "/graphics/7.2.3/ubuntu", "jammy", [_deb(folder, libdrm, {})])
    server.files["/rocm/rocm.gpg.key"] = gpg("--export", "--armor")


def publish_ubuntu(server, gpg, folder):
    """Serves Debian 12 as Ubuntu 22.04, with the one deb that Debian names differently."""
    index = server.files.from_debian("dists/bookworm/main/binary-amd64/Packages.xz")
    publish_index(server, gpg, "/ubuntu", "jammy", lzma.decompress(index))
    jpeg = _deb(folder, "libjpeg-turbo8", {}, "libjpeg62-turbo")
    publish_debs(server, gpg, "/ubuntu", "jammy-updates", [jpeg])
    publish_debs(server, gpg, "/ubuntu", "jammy-security", [])


def trust_as_ubuntu(server, gpg, folder, tools_lock):
    """Pins the test's key in place of Ubuntu's keyring, so that the stack itself needs no edit."""
    keyring = {"usr/share/keyrings/ubuntu-archive-keyring.gpg": gpg("--export")}
    deb = _deb(folder, "ubuntu-keyring", keyring)
    server.files[f"/keys/{deb.name}"] = content = deb.read_bytes()
    lock = read_lock(tools_lock)
    details = {"suite": "jammy", "url": f"{server.url}/keys"}
    ours = packages.locked("ubuntu-keyring", "deb", "1", content, path=deb.name, details=details)
    lock.sets["apt"] = [ours if file.name == ours.name else file for file in lock.sets["apt"]]
    write_lock(tools_lock, lock)

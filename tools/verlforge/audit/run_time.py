"""Tries libraries and programs in an image, and names the Debian packages that have them."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from verlforge.audit.image import WORK, Image
from verlforge.audit.python import Python

Question = tuple[str, ...]
"""A function of run_time_probe.py and its arguments."""

_PROBE = Path(__file__).with_name("run_time_probe.py")
_LIBRARIES = {
    "GL": "libgl1",
    "EGL": "libegl1",
    "GLU": "libglu1-mesa",
    "OSMesa": "libosmesa6",
    "X11": "libx11-6",
    "vulkan": "libvulkan1",
    "OpenCL": "ocl-icd-libopencl1",
    "ibverbs": "ibverbs-providers",
    "mlx5": "ibverbs-providers",
    "rdmacm": "librdmacm1",
    "numa": "libnuma1",
    "gomp": "libgomp1",
    "tbb": "libtbb12",
    "udev": "libudev1",
    "magic": "libmagic1",
    "archive": "libarchive13",
    "sodium": "libsodium23",
    "sndfile": "libsndfile1",
    "portaudio": "libportaudio2",
    "opus": "libopus0",
    "espeak-ng": "libespeak-ng1",
    "zbar": "libzbar0",
    "dmtx": "libdmtx0t64",
    "cairo": "libcairo2",
    "pango-1.0": "libpango-1.0-0",
    "gobject-2.0": "libglib2.0-0",
    "usb-1.0": "libusb-1.0-0",
    "yajl": "libyajl2",
    "pq": "libpq5",
    "vips": "libvips42",
    "turbojpeg": "libturbojpeg0",
    "openslide": "libopenslide0",
    "fuse": "libfuse2",
}
_PROGRAMS = {
    **dict.fromkeys(["c++", "g++"], "g++"),
    **dict.fromkeys(["cc", "gcc"], "gcc"),
    **dict.fromkeys(["ffmpeg", "ffprobe"], "ffmpeg"),
    **dict.fromkeys(["pdfinfo", "pdftocairo", "pdftoppm", "pdftotext"], "poppler-utils"),
    **dict.fromkeys(["free", "pgrep", "pkill", "ps"], "procps"),
    **dict.fromkeys(["ld", "nm", "objdump", "readelf"], "binutils"),
    **dict.fromkeys(["scp", "ssh", "ssh-keygen"], "openssh-client"),
    "ninja": "ninja-build",
    "dot": "graphviz",
    "tesseract": "tesseract-ocr",
    "ip": "iproute2",
    "java": "default-jre-headless",
    "gs": "ghostscript",
    "lspci": "pciutils",
    "xz": "xz-utils",
    "node": "nodejs",
    "python": "python-is-python3",
    "ifconfig": "net-tools",
    **{name: name for name in ("cmake", "curl", "espeak-ng", "file", "git", "git-lfs", "lsof")},
    **{name: name for name in ("make", "numactl", "pandoc", "rsync", "sox", "unzip", "wget")},
    "hipcc": "hipcc",
    "pkg-config": "pkgconf",
}


def ask(image: Image, python: Python, questions: Iterable[Question]) -> dict[Question, str]:
    """An answer is empty if all is well."""
    if not (asked := sorted(set(questions))):
        return {}
    given = {_PROBE.name: _PROBE.read_text(), "questions.json": json.dumps(asked)}
    result, read = image.run([python.executable, f"{WORK}/{_PROBE.name}", WORK], given)
    result.check(f"{python.executable} failed in the image", "fix the error above in its Python.")
    return dict(zip(asked, json.loads(read("answers.json")), strict=True))


def how_to_install_library(name: str) -> str:
    """`name` is that of a file, such as libz.so.1, or one for find_library, such as z."""
    stem = re.sub(r"^lib|\.so(\..*)?$", "", name) if ".so" in name else name
    if not (package := _LIBRARIES.get(stem)):
        return f"install the package that has {name if '.so' in name else f'lib{name}.so'}."
    if name.endswith(".so"):
        return f"install Debian's {package} with its -dev package, which has the name {name}."
    return f"install Debian's {package}."


def how_to_install_program(name: str) -> str:
    if name == "nvcc":
        return "install the CUDA toolkit, such as the wheel cuda-toolkit[nvcc], and set CUDA_HOME."
    if package := _PROGRAMS.get(name):
        return f"install Debian's {package}."
    return f"install {name}, and put its folder on the image's PATH."

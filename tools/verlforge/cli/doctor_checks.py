"""The doctor's checks. Each returns what it found, or raises a UserError with the fix."""

import re
import shutil
import tempfile
from pathlib import Path

from verlforge.core import process
from verlforge.core.errors import UserError
from verlforge.core.host.settings import HostSettings
from verlforge.core.urls import without_credentials
from verlforge.download.http_clients import client_for
from verlforge.download.transfer import Client, TransferError
from verlforge.sandbox.sandbox import BUBBLEWRAP
from verlforge.sandbox.store import Store

_DISK_GB = 25
_MEMORY_GB = 7
_ENTER = ["--unshare-all", "--unshare-user", "--ro-bind", "/", "/", "--proc", "/proc"]
_DOCKER_FIX = (
    "Docker's default profiles forbid namespaces and mounts. Start the container with "
    "`--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
    "--security-opt systempaths=unconfined`."
)
_APPARMOR_FIX = (
    "AppArmor restricts user namespaces, as on Ubuntu 24.04. As root, either run "
    "`sysctl kernel.apparmor_restrict_unprivileged_userns=0`, or allow just this program: write "
    "`abi <abi/4.0>, profile verlforge-bwrap {path} flags=(unconfined) {{ userns, }}` to "
    "/etc/apparmor.d/verlforge-bwrap and run `systemctl reload apparmor`."
)


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def user_namespaces() -> str:
    result = process.run([BUBBLEWRAP, *_ENTER, "/bin/sh", "-c", ":"])
    result.check("bubblewrap cannot make a sandbox", namespace_fix(Path("/")))
    return "bubblewrap can make a sandbox"


def namespace_fix(host: Path) -> str:
    """Returns the likeliest fix for a machine on which bubblewrap fails."""
    for key, value in (
        ("user.max_user_namespaces", 15000),
        ("kernel.unprivileged_userns_clone", 1),
    ):
        if _text(host / "proc/sys" / key.replace(".", "/")) == "0":
            return f"user namespaces are switched off. As root, run `sysctl {key}={value}`."
    filtered = re.search(r"^Seccomp:\s*2", _text(host / "proc/self/status"), re.MULTILINE)
    if filtered or (host / ".dockerenv").exists():
        return _DOCKER_FIX
    if _text(host / "proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
        return _APPARMOR_FIX.format(path=BUBBLEWRAP.resolve())
    return "ask the machine's administrator to allow unprivileged user namespaces."


def overlays(cache: Path) -> str:
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        overlay = ["--overlay-src", folder, "--tmp-overlay", folder]
        process.run([BUBBLEWRAP, *_ENTER, *overlay, "/bin/sh", "-c", ":"]).check(
            f"bubblewrap cannot mount an overlay of {cache}",
            "if the check of user namespaces failed, follow its fix first. Otherwise use Linux "
            "5.11 or later, and set VERLFORGE_CACHE to a folder on a local file system.",
        )
    return f"{cache} can hold roots"


def roots(settings: HostSettings) -> str:
    with Store(settings) as store:
        damaged = store.repair()
    removed = " and removed; the next build unpacks them again" if damaged else ""
    return f"{damaged} found damaged{removed}"


def disk(folder: Path, how_to_move: str) -> str:
    free = shutil.disk_usage(folder).free / 1e9
    if free < _DISK_GB:
        raise UserError(
            f"{folder} has {free:.0f} GB free; a first ROCm build needs up to {_DISK_GB} GB.",
            f"free some space, or {how_to_move} to use another disk.",
        )
    return f"{free:.0f} GB free"


def memory(host: Path = Path("/")) -> str:
    total = re.search(r"MemTotal:\s*(\d+) kB", _text(host / "proc/meminfo"))
    limits = [int(total[1]) * 1024] if total else []
    limits += map(int, re.findall(r"^\d+$", _text(host / "sys/fs/cgroup/memory.max")))
    gigabytes = min(limits, default=0) / 1e9
    if gigabytes < _MEMORY_GB:
        raise UserError(
            f"this machine has {gigabytes:.1f} GB of memory; builds need {_MEMORY_GB} GB.",
            "give the machine or container more memory.",
        )
    return f"{gigabytes:.0f} GB"


def pypi(settings: HostSettings) -> str:
    fix = "set `index-url` in pip's configuration, or VERLFORGE_PYPI_INDEX."
    client = client_for("wheel", settings, retries=1)
    return _reachable(client, settings.pypi_indexes[0], "pip/", fix)


def conda(settings: HostSettings) -> str:
    fix = "set `channel_alias` in ~/.condarc, or VERLFORGE_CONDA_CHANNEL."
    client = client_for("conda", settings, retries=1)
    return _reachable(client, settings.conda_channel, "noarch/repodata.json.zst", fix)


def debian(settings: HostSettings) -> str:
    fix = "set VERLFORGE_DEBIAN_MIRROR to a mirror of Debian's main archive."
    client = Client(settings.ca_bundle, settings.debian_proxy, retries=1)
    return _reachable(client, settings.debian_mirrors[0], "dists/stable/InRelease", fix)


def _reachable(client: Client, base: str, path: str, fix: str) -> str:
    try:
        client.probe(f"{base}/{path}")
    except TransferError as error:
        if error.status in (401, 403):
            raise UserError(str(error), f"put your credentials into ~/.netrc, or {fix}") from error
        raise UserError(str(error), f"check the network and https_proxy, or {fix}") from error
    return without_credentials(base)

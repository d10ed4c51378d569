"""Runs a command in a root, through bubblewrap."""

import contextlib
import os
import struct
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from verlforge.archive.entry import EPOCH
from verlforge.core import process
from verlforge.core.errors import UserError
from verlforge.sandbox.overlay import writable_layer

BUBBLEWRAP = Path(sys.executable).with_name("bwrap")
FIXED_ENVIRONMENT = {
    "HOME": "/tmp",
    "LC_ALL": "C.UTF-8",
    "LOGNAME": "root",
    "PATH": "/usr/sbin:/usr/bin",
    "PYTHONHASHSEED": "0",
    "SOURCE_DATE_EPOCH": str(EPOCH),
    "TZ": "UTC",
    "USER": "root",
}
# With these, root can change a read-only file, as in Docker. They count only inside the sandbox.
_ROOTS_CAPABILITIES = ("CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID")
_MOUNT_OPTIONS_LIMIT = 3900
_HOST_NETWORK_FILES = ("/etc/resolv.conf", "/etc/hosts")


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool = False
    device: bool = False


@dataclass(frozen=True)
class Sandbox:
    """A root with no network, no host file and no capability, unless a field grants one."""

    trees: Sequence[Path]
    """These are overlaid with the last on top. Writes to them are lost when the command ends."""
    env: Mapping[str, str] = field(default_factory=lambda: FIXED_ENVIRONMENT)
    mounts: Sequence[Mount] = ()
    workdir: str = "/"
    uid: int = 0
    gid: int = 0
    network: bool = False
    read_only: bool = False
    ignore_chown: bool = False
    """Lets chown succeed without effect. A user namespace with one user cannot honour it."""
    ignore_modes: bool = False
    """Lets root read and write a file whatever its mode, which installation scripts expect."""
    scratch: Path | None = None
    """On older kernels, a command can remove a folder of the trees only if this one is given."""
    shm_bytes: int = 0
    """The size of /dev/shm. With 0 it is the kernel's default, half of the memory."""
    pristine_at: str = ""
    """If this is set, the trees also appear there, read-only and without the command's changes."""
    private_tmp: bool = True
    """Without it, /tmp is that of the trees."""

    def run(self, command: Sequence[str], *, capture: bool = True) -> process.Result:
        seccomp = _chown_filter() if self.ignore_chown else b""
        with self.finished(command, seccomp, capture=capture) as result:
            return result

    @contextlib.contextmanager
    def finished(
        self,
        command: Sequence[str],
        seccomp: bytes,
        options: Sequence[str] = (),
        *,
        pass_fds: Sequence[int] = (),
        capture: bool = True,
    ) -> Iterator[process.Result]:
        """Runs a command with further options of bubblewrap. Its changes last as the block does."""
        filter_fd, writing_end = os.pipe()
        os.write(writing_end, seccomp)
        os.close(writing_end)
        options = [*options, "--seccomp", str(filter_fd)] if seccomp else options
        # The shell fixes the umask, and reports a missing command in the usual way.
        fixed_umask = ["/bin/sh", "-c", 'umask 022; exec "$@"', "verlforge"]
        with open(filter_fd, "rb"), writable_layer(BUBBLEWRAP, self.scratch) as top:
            result = process.run(
                [BUBBLEWRAP, *self._options(top), *options, "--", *fixed_umask, *command],
                env={},
                capture=capture,
                pass_fds=[filter_fd, *pass_fds],
            )
            if result.status != 0 and result.stderr.startswith("bwrap: "):
                raise UserError(
                    f"cannot enter a root: {result.stderr.strip()}",
                    "run `tools/bazel run //tools:doctor`, which says what this machine lacks.",
                )
            yield result

    def _options(self, top_layer: Sequence[str]) -> list[str]:
        if sum(len(f"/oldroot{tree}:") for tree in self.trees) > _MOUNT_OPTIONS_LIMIT:
            raise UserError(
                f"{len(self.trees)} layers under {self.trees[0].parent} exceed the kernel's limit "
                "on the length of mount options.",
                "set VERLFORGE_CACHE to a shorter path.",
            )
        options = ["--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL"]
        for capability in _ROOTS_CAPABILITIES if self.ignore_modes and not self.uid else ():
            options += ["--cap-add", capability]
        options += ["--uid", str(self.uid), "--gid", str(self.gid)]
        sources = [word for tree in self.trees for word in ("--overlay-src", str(tree))]
        options += [*sources, *top_layer, "--proc", "/proc", "--dev", "/dev"]
        if self.private_tmp:
            options += ["--perms", "1777", "--tmpfs", "/tmp"]
        if self.shm_bytes:
            options += ["--perms", "1777", "--size", str(self.shm_bytes), "--tmpfs", "/dev/shm"]
        if self.network:
            options.append("--share-net")
            for path in _HOST_NETWORK_FILES:
                options += ["--ro-bind-try", path, path]
        else:
            hosts = Path(__file__).with_name("hosts").resolve()
            options += ["--hostname", "localhost", "--ro-bind", str(hosts), "/etc/hosts"]
        for mount in self.mounts:
            flag = "--dev-bind" if mount.device else "--bind" if mount.writable else "--ro-bind"
            options += [flag, str(mount.source.resolve()), mount.target]
        if self.pristine_at and len(self.trees) > 1:
            options += [*sources, "--ro-overlay", self.pristine_at]
        elif self.pristine_at:  # A read-only overlay needs at least two trees.
            options += ["--ro-bind", str(self.trees[0]), self.pristine_at]
        if self.read_only:
            options += ["--remount-ro", "/"]
        for name, value in self.env.items():
            options += ["--setenv", name, value]
        return [*options, "--chdir", self.workdir]


def _chown_filter() -> bytes:
    """A classic BPF program for x86-64 that answers the chown calls with success."""
    load_call_number, jump_if_equal, answer = 0x20, 0x15, 0x06
    allow, errno_zero = 0x7FFF0000, 0x00050000
    calls = (92, 93, 94, 260)  # chown, fchown, lchown, fchownat
    program = [
        (load_call_number, 0, 0, 0),
        *((jump_if_equal, len(calls) - index, 0, call) for index, call in enumerate(calls)),
        (answer, 0, 0, allow),
        (answer, 0, 0, errno_zero),
    ]
    return b"".join(struct.pack("<HBBI", *instruction) for instruction in program)

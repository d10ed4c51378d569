"""Makes chown and stat behave as if a step's sandbox had every user, as fakeroot does.

stat matters because `sed -i`, `cp -a` and `mv` pass a file's owner on by reading it.
"""

import errno
import functools
import os
import posixpath
import re
import stat
import struct
from pathlib import Path
from typing import NamedTuple

from verlforge.core.errors import UserError
from verlforge.oci.steps.ownership import Inode, Ownership
from verlforge.oci.steps.ptrace import Call, OnSuccess, system_call

_AT_FDCWD, _AT_NOFOLLOW, _AT_FOLLOW, _RENAME_EXCHANGE = -100, 0x100, 0x400, 2
_OPENAT2, _RESOLVE_IN_ROOT, _STATX = 437, 0x10, 332
_BY_DESCRIPTOR = re.compile(r"/(?:proc/(?:thread-)?self|dev)/fd/(\d+)(?:/(.*))?", re.DOTALL)


class _Form(NamedTuple):
    """What a system call does, and the index of each of its arguments."""

    action: str
    folder: int | None
    path: int | None
    value: int = 0
    """The buffer, the mode, the uid before the gid, or the new name after its folder."""
    flags: int | None = None
    follows: bool = True


CALLS = {
    4: _Form("stat", None, 0, 1),
    5: _Form("stat", 0, None, 1),
    6: _Form("stat", None, 0, 1, follows=False),
    262: _Form("stat", 0, 1, 2, 3),
    _STATX: _Form("stat", 0, 1, 4, 2),
    92: _Form("chown", None, 0, 1),
    93: _Form("chown", 0, None, 1),
    94: _Form("chown", None, 0, 1, follows=False),
    260: _Form("chown", 0, 1, 2, 4),
    90: _Form("chmod", None, 0, 1),
    91: _Form("chmod", 0, None, 1),
    268: _Form("chmod", 0, 1, 2),
    452: _Form("chmod", 0, 1, 2, 3),
    82: _Form("rename", None, 0, 1, follows=False),
    264: _Form("rename", 0, 1, 3, follows=False),
    316: _Form("rename", 0, 1, 3, 4, follows=False),
    86: _Form("link", None, 0, 1, follows=False),
    265: _Form("link", 0, 1, 3, 4, follows=False),
    84: _Form("remove", None, 0, follows=False),
    87: _Form("remove", None, 0, follows=False),
    263: _Form("remove", 0, 1, follows=False),
}


class FakeOwners:
    def __init__(self, ownership: Ownership) -> None:
        self._ownership = ownership
        self._root: int | None = None

    @property
    def root(self) -> Path:
        """The sandbox's files. The open folder keeps them after its last process has ended."""
        return Path(f"/proc/self/fd/{self._root}")

    def close(self) -> None:
        if self._root is not None:
            os.close(self._root)

    def on_call(self, call: Call) -> OnSuccess:
        if self._root is None:
            self._root = os.open(f"/proc/{call.pid}/root", os.O_PATH)
        form = CALLS[call.number]
        flags = 0 if form.flags is None else call.integer(form.flags)
        follows = bool(flags & _AT_FOLLOW or (form.follows and not flags & _AT_NOFOLLOW))
        path = self._existing(self._spelled(call, form.folder, form.path), follows, form.action)
        if form.action == "chown":
            return self._chown(call, path, form.value)
        if path is None:
            return None
        inode = self._ownership.at(path)
        if form.action == "stat":
            ours = (self._ownership.uid, self._ownership.gid, None, False)
            is_right = (inode.uid, inode.gid, inode.mode, inode.passes_group) == ours
            return None if is_right else functools.partial(_correct_stat, call, form.value, inode)
        if form.action == "chmod":
            return functools.partial(self._chmod, path, inode, call.arguments[form.value])
        if form.action == "remove":
            return functools.partial(self._ownership.put, path, None)
        return self._give_name(call, form, path, bool(flags & _RENAME_EXCHANGE))

    def _chown(self, call: Call, path: str | None, index: int) -> OnSuccess:
        inode = Inode(self._ownership.uid, 0) if path is None else self._ownership.at(path)
        uid, gid = (call.arguments[at] & 0xFFFFFFFF for at in (index, index + 1))
        uid, gid = inode.uid if uid == 0xFFFFFFFF else uid, inode.gid if gid == 0xFFFFFFFF else gid
        if self._ownership.uid and not self._ownership.uid == inode.uid == uid:
            call.refuse(errno.EPERM)
            return None
        # The kernel still checks the path, and copies the file into the overlay's top layer.
        call.replace_arguments({index: -1, index + 1: -1})

        def record() -> None:
            if inode.passes_group and path is not None:
                self._settle_children(path)
            inode.uid, inode.gid = uid, gid
            if inode.mode is not None and inode.origin is None:
                inode.mode &= ~(stat.S_ISUID | stat.S_ISGID)

        return record

    def _chmod(self, path: str, inode: Inode, mode: int) -> None:
        if inode.passes_group != bool(mode & stat.S_ISGID):
            self._settle_children(path)
        inode.mode, inode.passes_group = None, bool(mode & stat.S_ISGID)

    def _settle_children(self, path: str) -> None:
        """Files keep the group that they were made with, whatever becomes of their folder."""
        _, folders, files = next(os.walk(self.root / path), ("", [], []))
        for name in [*folders, *files]:
            self._ownership.at(posixpath.join(path, name))

    def _give_name(self, call: Call, form: _Form, old: str, exchanges: bool) -> OnSuccess:
        spelled = self._spelled(call, None if form.folder is None else form.value - 1, form.value)
        folder, name = posixpath.split((spelled or "").rstrip("/"))
        if (real := self._existing(folder, True, form.action)) is None:
            return None

        def record() -> None:
            ownership, new = self._ownership, posixpath.join(real, name)
            inode = ownership.at(old)
            if form.action == "rename":
                ownership.put(old, ownership.at(new) if exchanges else None)
            ownership.put(new, inode)

        return record

    def _spelled(self, call: Call, folder: int | None, path: int | None) -> str | None:
        """Returns a call's absolute path, or None if the call will fail for a bad argument."""
        try:
            text = "" if path is None else call.text(path)
            descriptor = _AT_FDCWD if folder is None else call.integer(folder)
            if match := _BY_DESCRIPTOR.fullmatch(text):
                descriptor, text = int(match[1]), match[2] or ""
            if text.startswith("/"):
                return text
            link = "cwd" if descriptor == _AT_FDCWD else f"fd/{descriptor}"
            start = os.readlink(f"/proc/{call.pid}/{link}")
        except OSError as error:
            if error.errno in (errno.EFAULT, errno.ENOENT):
                return None
            raise
        # An open file needs no lookup, and may have no name any more. The NUL marks that.
        return f"{start}/{text}" if text else f"\0{start}"

    def _existing(self, path: str | None, follows: bool, action: str) -> str | None:
        """Resolves a path's links. The result is relative to the root."""
        if not path or not path.startswith(("/", "\0/")):  # A pipe has no path.
            return None
        if path.startswith("\0"):
            return path[2:]
        how = struct.pack("QQQ", os.O_PATH | os.O_NOFOLLOW * (not follows), 0, _RESOLVE_IN_ROOT)
        while True:
            try:
                found = system_call(_OPENAT2, self._root or 0, os.fsencode(path), how, len(how))
            except BlockingIOError:  # A rename anywhere on the machine disturbs the lookup of `..`.
                continue
            except PermissionError:
                if action == "stat" or self._ownership.uid:
                    return None
                raise UserError(
                    f"the step changes {path} below a folder that its owner may not enter, so "
                    "verlforge cannot follow who owns it.",
                    "take the folder's permissions away last.",
                ) from None
            except OSError as error:
                if error.errno == errno.ENOSYS:
                    raise
                return None
            try:
                return os.readlink(f"/proc/self/fd/{found}")[1:]
            finally:
                os.close(found)


def _correct_stat(call: Call, buffer: int, inode: Inode) -> None:
    is_extended = call.number == _STATX
    address, form = call.arguments[buffer] + (20 if is_extended else 24), "<III"
    if is_extended:
        *_, mode = struct.unpack(form := "<IIH", call.read(address, 10))
        call.write(address, struct.pack(form, inode.uid, inode.gid, inode.true_mode(mode)))
    else:
        mode, *_ = struct.unpack(form, call.read(address, 12))
        call.write(address, struct.pack(form, inode.true_mode(mode), inode.uid, inode.gid))

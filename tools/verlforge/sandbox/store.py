"""The shared store of unpacked archives. Any number of builds may use it at once."""

import contextlib
import fcntl
import functools
import hashlib
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

from verlforge.core.errors import report
from verlforge.core.files import disk_usage, remove_tree
from verlforge.core.host.settings import HostSettings
from verlforge.sandbox.seal import (
    folders_look_intact,
    is_intact,
    list_folders,
    looks_intact,
    write_seal,
)

# Names are short because all of an overlay's paths must fit into one page of mount options.
_NAME_LENGTH = 20


class Store(contextlib.ExitStack["bool | None"]):
    """Folders taken from the store stay until its `with` block ends.

    Each folder NAME has a NAME.use file, locked by its users, which holds its size and whose time
    is its last use. NAME.seal shows whether the folder is intact, and whoever fills or reseals it
    locks NAME.fill. The kernel drops a killed process's locks, so nothing is ever stuck.
    """

    def __init__(self, settings: HostSettings, folders_only: bool = False) -> None:
        """`folders_only` checks trees faster and less well. No cached result may rely on it."""
        super().__init__()
        self._folders_only = folders_only
        self._folder = Path(settings.cache_dir, "roots").resolve()
        self._limit = settings.store_limit_gb * 1e9
        self._folder.mkdir(parents=True, exist_ok=True)

    def tree(self, identity: Iterable[str], fill: Callable[[Path], None]) -> Path:
        """Returns the folder with this identity, calling `fill` if it is missing or damaged."""
        key = hashlib.sha256("\0".join([_code_digest(), *identity]).encode()).hexdigest()
        tree = self._folder / key[:_NAME_LENGTH]
        use = self.enter_context(_locked(tree.with_suffix(".use"), fcntl.LOCK_SH))
        os.utime(use.fileno())
        if not self._folders_only:
            return self._intact(tree, fill)
        if not folders_look_intact(tree, listing := tree.with_suffix(".folders")):
            list_folders(self._intact(tree, fill), listing)
        return tree

    def _intact(self, tree: Path, fill: Callable[[Path], None]) -> Path:
        if looks_intact(tree, seal := tree.with_suffix(".seal")):
            return tree
        with _locked(tree.with_suffix(".fill"), fcntl.LOCK_EX):
            if tree.exists():
                if looks_intact(tree, seal) or is_intact(tree, seal):
                    return tree
                report(f"warning: {tree} was changed or damaged, so it is unpacked again.")
                self._discard(tree)
            partial = self.scratch() / "tree"
            fill(partial)
            tree.with_suffix(".use").write_text(str(disk_usage(partial)))
            write_seal(partial, seal)
            partial.rename(tree)
        self._evict()
        return tree

    def scratch(self) -> Path:
        """Makes an empty folder on disk. If its process is killed, a later one removes it."""
        self.clear("scratch-")
        folder = self._scratch_name()
        self.enter_context(_locked(folder.with_suffix(".use"), fcntl.LOCK_SH))
        self.callback(folder.with_suffix(".use").unlink)
        self.callback(remove_tree, folder)
        folder.mkdir(mode=0o700)
        return folder

    def clear(self, prefix: str = "") -> None:
        """Removes every folder that nobody is using and whose name starts with `prefix`."""
        for use in self._folder.glob(f"{prefix}*.use"):
            self._remove_if_idle(use)

    def repair(self) -> int:
        """Checks the content of every tree, removes the damaged ones and returns their number."""
        damaged = 0
        for seal in sorted(self._folder.glob("*.seal")):
            tree, use = seal.with_suffix(""), seal.with_suffix(".use")
            with _locked(use, fcntl.LOCK_SH), _locked(seal.with_suffix(".fill"), fcntl.LOCK_EX):
                if tree.exists() and not is_intact(tree, seal):
                    self._discard(tree)
                    damaged += 1
        self.clear("scratch-")
        return damaged

    def _scratch_name(self) -> Path:
        return self._folder / f"scratch-{uuid.uuid4().hex}"

    def _discard(self, tree: Path) -> None:
        """Turns a tree into a scratch folder, which shares its lock and so outlasts its users."""
        doomed = self._scratch_name()
        doomed.with_suffix(".use").hardlink_to(tree.with_suffix(".use"))
        tree.rename(doomed)

    def _evict(self) -> None:
        trees = []
        for use in self._folder.glob("*.use"):
            with contextlib.suppress(FileNotFoundError, ValueError):
                trees.append((use.stat().st_mtime, int(use.read_text() or 0), use))
        total = sum(size for _, size, _ in trees)
        for _, size, use in sorted(trees):
            if total > self._limit and self._remove_if_idle(use):
                total -= size

    def _remove_if_idle(self, use: Path) -> bool:
        try:
            with _locked(use, fcntl.LOCK_EX | fcntl.LOCK_NB):
                tree = use.with_suffix("")
                if tree.exists() and not tree.name.startswith("scratch-"):
                    # It is renamed first, so that nobody takes a half-removed tree for a whole one.
                    doomed = self._scratch_name()
                    with _locked(doomed.with_suffix(".use"), fcntl.LOCK_EX):
                        remove_tree(tree.rename(doomed))
                        doomed.with_suffix(".use").unlink()
                remove_tree(tree)
                for suffix in (".fill", ".folders", ".seal"):
                    use.with_suffix(suffix).unlink(missing_ok=True)
                use.unlink()
        except BlockingIOError:
            return False
        return True


@contextlib.contextmanager
def _locked(path: Path, operation: int) -> Iterator[IO[str]]:
    while True:
        with path.open("a+") as file:
            fcntl.flock(file, operation)
            if _is_at(file, path):  # Otherwise it was evicted while we waited.
                yield file
                return


def _is_at(file: IO[str], path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


@functools.cache
def _code_digest() -> str:
    """Hashes the unpacking code, so that a change to it unpacks every tree again."""
    package = Path(__file__).parents[1]
    sources = sorted([*package.glob("archive/*.py"), *package.glob("sandbox/*.[ps][yh]")])
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()

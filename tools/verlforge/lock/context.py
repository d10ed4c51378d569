"""What the resolvers share during one run of the lock command."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from verlforge.core.errors import report
from verlforge.core.files import sha256_of
from verlforge.core.host.settings import HostSettings
from verlforge.core.lockfile import LockedFile
from verlforge.download.any_file import download_any
from verlforge.download.registry import Registry
from verlforge.sandbox.store import Store

_PARALLEL_DOWNLOADS = 6


@dataclass(frozen=True)
class Upgrade:
    """The pins that `--upgrade` allows to move."""

    everything: bool = False
    names: frozenset[str] = frozenset()

    def kept(self, files: Iterable[LockedFile]) -> list[LockedFile]:
        upgraded = set(map(canonicalize_name, self.names))
        return [f for f in files if not (self.everything or canonicalize_name(f.name) in upgraded)]


@dataclass(frozen=True)
class LockContext:
    settings: HostSettings
    store: Store
    crane: Path = Path("crane")

    @property
    def registry(self) -> Registry:
        return Registry(self.crane, self.settings)

    def adopted(
        self, download: Path, kind: str, name: str, version: str, **details: str
    ) -> LockedFile:
        """Pins a file that lies in a scratch folder, and moves it to where `downloaded` looks."""
        size, sha256 = download.stat().st_size, sha256_of(download)

        def fill(folder: Path) -> None:
            folder.mkdir()
            download.rename(folder / download.name)

        self.store.tree(["download", sha256, download.name], fill)
        return LockedFile(kind, name, version or sha256[:12], download.name, size, sha256, details)

    def downloaded(self, files: Sequence[LockedFile]) -> list[Path]:
        """Downloads the files into the store, where the next run finds them, and gives paths."""

        def one(file: LockedFile) -> Path:
            def fill(folder: Path) -> None:
                report(f"Downloading {file.filename} ({file.size / 1e6:.1f} MB)")
                folder.mkdir()
                download_any(file, folder / file.filename, self.registry)

            return self.store.tree(["download", file.sha256, file.filename], fill) / file.filename

        with ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as pool:
            return list(pool.map(one, files))

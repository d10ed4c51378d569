"""Makes apt download and verify the indexes of a stack's archives, and reads them."""

import glob
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path

from debian.deb822 import Deb822

from verlforge.config.apt import Archive
from verlforge.core.errors import UserError, report
from verlforge.core.urls import without_credentials
from verlforge.download.http_failures import server_fix
from verlforge.lock.apt_root import BROKEN_APT_FIX, STATE, AptRoot
from verlforge.sandbox.apt_sources import key_filename, source_stanza


class AptIndexes:
    """The downloaded indexes. `keys` maps the name of each archive with a key to its file."""

    def __init__(
        self, root: AptRoot, mirror: str, archives: Sequence[Archive], keys: Mapping[str, Path]
    ) -> None:
        self._root = root
        urls = [root.settings.mirrored(a.url) if a.url else mirror for a in archives]
        for archive, url in zip(archives, urls, strict=True):
            keyring = archive.keyring
            if archive.key:
                key = keys[archive.name].read_bytes()
                (root.state / (name := key_filename(archive.name, key))).write_bytes(key)
                keyring = f"{STATE}/{name}"
            stanza = source_stanza(url, archive.suites, archive.components, keyring)
            (root.state / f"sources/{archive.name}.sources").write_text(stanza)
        report(f"Reading the indexes of {', '.join(archive.name for archive in archives)}")
        fix = "correct the suites and keys under `apt`." + "".join(
            f" If {a.name} has changed its key, add `--upgrade {a.name}-key`."
            for a in archives
            if a.key
        )
        result = root.run("apt-get", "update", "--quiet")
        variable = "VERLFORGE_DEBIAN_MIRROR (for Debian) or VERLFORGE_MIRRORS"
        result.check(
            without_credentials(f"apt cannot read or verify the indexes at {', '.join(urls)}"),
            server_fix(result.stdout + result.stderr, variable) or fix,
        )
        columns = "--format=$(SOURCESENTRY) $(FILENAME)"
        listing = root.run("apt-get", "indextargets", columns, "Identifier: Packages").check(
            "apt cannot list its indexes", BROKEN_APT_FIX
        )
        self._files = [line.split() for line in listing.splitlines()]
        for archive in archives:
            if not self._files_of(archive):
                raise UserError(
                    f"{archive.name} lists no amd64 packages in {' '.join(archive.suites)}.",
                    "correct its suite or `components` under `apt`.",
                )

    def stanzas(self, archive: Archive) -> Iterator[Deb822]:
        for file in self._files_of(archive):
            yield from Deb822.iter_paragraphs(file.read_text(errors="replace"), use_apt_pkg=False)

    def release(self, archive: Archive, suite: str) -> Deb822:
        site = self._files_of(archive)[0].name.rpartition("_dists_")[0]
        [file] = self._root.state.glob(f"lists/{glob.escape(site)}_dists_{suite}_*Release")
        release = Deb822(file.read_text())
        valid_until = release.get("Valid-Until")
        if valid_until and parsedate_to_datetime(valid_until) < datetime.now(UTC):
            report(f"warning: the mirror's {suite} expired on {valid_until}; it may lack fixes.")
        return release

    def _files_of(self, archive: Archive) -> list[Path]:
        return [
            self._root.state / Path(file).relative_to(STATE)
            for entry, file in self._files
            if entry.startswith(f"{STATE}/sources/{archive.name}.sources:")
        ]

"""Resolves debs with apt, which checks the archive's signatures."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from debian.deb822 import Deb822

from verlforge.fetch.locked import SNAPSHOT_TIME
from verlforge.fetch.transfer import without_credentials
from verlforge.host.settings import HostSettings
from verlforge.lockfile import LockedFile
from verlforge.resolve.apt_root import STATE, AptRoot
from verlforge.resolve.workbench import report
from verlforge.stack.model import Apt

ESSENTIAL = ("?essential", "mawk", "libc-bin")
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
# Kept in the lock, so that apt can still choose a pinned version once the mirror has dropped it.
_RELATIONS = (
    "Architecture",
    "Essential",
    "Multi-Arch",
    "Pre-Depends",
    "Depends",
    "Provides",
    "Conflicts",
    "Breaks",
)


def mirror_to_resolve_with(settings: HostSettings) -> str:
    now = f"{settings.debian_snapshot}/{datetime.now(UTC):{SNAPSHOT_TIME}}"
    return next(iter(settings.debian_mirrors), now)


class DebResolver:
    """Successive calls agree on versions wherever they can."""

    def __init__(self, root: AptRoot, mirror: str, apt: Apt, pins: Iterable[LockedFile]) -> None:
        self._root = root
        self._pins = {pin.name: pin for pin in pins if pin.details["suite"] in apt.suites}
        sources = (
            f"Types: deb\nURIs: {mirror}\nSuites: {' '.join(apt.suites)}\n"
            f"Components: {' '.join(apt.components)}\nSigned-By: {_KEYRING}\n\n"
            f"Types: deb\nURIs: copy:{STATE}/pinned\nSuites: ./\nTrusted: yes\n"
        )
        (root.state / "sources/stack.sources").write_text(sources)
        (root.state / "pinned").mkdir()
        (root.state / "pinned/Packages").write_text("\n".join(map(_stanza, self._pins.values())))
        report(f"Reading Debian's {', '.join(apt.suites)}")
        root.run("apt-get", "update", "--quiet").check(
            f"apt cannot read or verify the indexes at {without_credentials(mirror)}",
            "check `apt.suites`, or set VERLFORGE_DEBIAN_MIRROR to a mirror that has them.",
        )
        self._releases = {suite: self._release(suite) for suite in apt.suites}

    def resolve(self, requests: Sequence[str], origin: str) -> list[LockedFile]:
        preferences = (
            f"Package: {pin.name}\nPin: version {pin.version}\nPin-Priority: 990\n"
            for pin in self._pins.values()
        )
        (self._root.state / "preferences").write_text("\n".join(preferences))
        output = self._root.run(
            "apt-get", "install", "--simulate", "-qq", *map(self._keeping_pin, requests)
        ).check(f"{origin}: apt cannot satisfy `debs`", "correct the packages that it names.")
        chosen = re.findall(r"^Inst (\S+) \((\S+) (.*)\[", output, re.MULTILINE)
        new = [row for row in chosen if not self._is_pinned(row[0], row[1])]
        if new:
            listing = self._root.run("apt-cache", "show", *(f"{n}={v}" for n, v, _ in new)).check(
                "apt cannot describe the packages that it chose", "lock again."
            )
            stanzas = {s["Package"]: s for s in Deb822.iter_paragraphs(listing, use_apt_pkg=False)}
            self._pins |= {name: self._locked(stanzas[name], archives) for name, _, archives in new}
        return [self._pins[name] for name, _, _ in chosen]

    def _is_pinned(self, name: str, version: str) -> bool:
        return name in self._pins and self._pins[name].version == version

    def _keeping_pin(self, request: str) -> str:
        """NAME/SUITE would otherwise move to whatever the suite has today."""
        name, _, suite = request.partition("/")
        pin = self._pins.get(name)
        return f"{name}={pin.version}" if pin and pin.details["suite"] == suite else request

    def _release(self, suite: str) -> Deb822:
        [file] = self._root.state.glob(f"lists/*_dists_{suite}_*Release")
        release = Deb822(file.read_text())
        valid_until = release.get("Valid-Until")
        if valid_until and parsedate_to_datetime(valid_until) < datetime.now(UTC):
            report(f"warning: the mirror's {suite} expired on {valid_until}; it may lack fixes.")
        return release

    def _locked(self, stanza: Deb822, archives: str) -> LockedFile:
        in_archives = set(re.findall(r"[:/]([a-z-]+)[, ]", archives))
        suite, release = next(
            (item for item in self._releases.items() if item[1]["Suite"] in in_archives),
            next(iter(self._releases.items())),
        )
        return LockedFile(
            kind="deb",
            name=stanza["Package"],
            version=stanza["Version"],
            path=stanza["Filename"],
            size=int(stanza["Size"]),
            sha256=stanza["SHA256"],
            details={
                "suite": suite,
                "seen": f"{parsedate_to_datetime(release['Date']):{SNAPSHOT_TIME}}",
                **{field: stanza[field] for field in _RELATIONS if field in stanza},
            },
        )


def _stanza(pin: LockedFile) -> str:
    fields = {
        "Package": pin.name,
        "Version": pin.version,
        **{field: pin.details[field] for field in _RELATIONS if field in pin.details},
        "Filename": pin.path,
        "Size": pin.size,
        "SHA256": pin.sha256,
    }
    return "".join(f"{name}: {value}\n" for name, value in fields.items())

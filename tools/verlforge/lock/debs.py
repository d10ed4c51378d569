"""Resolves debs with apt, which checks the archives' signatures."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path

from debian.deb822 import Deb822
from debian.debian_support import Version

from verlforge.config.apt import Apt, Archive
from verlforge.core.errors import UserError
from verlforge.core.host.settings import HostSettings
from verlforge.core.lockfile import LockedFile
from verlforge.download.http_files import SNAPSHOT_TIME
from verlforge.lock.apt_indexes import AptIndexes
from verlforge.lock.apt_root import BROKEN_APT_FIX, STATE, AptRoot

ESSENTIAL = ("?essential", "mawk", "libc-bin")
_DEFAULT_PRIORITY = 500
_PIN_PRIORITY = 990
# The lock keeps these fields, so that apt can choose a pinned version that the mirror has dropped.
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
    """Resolves sets of debs. Later sets take the versions of earlier ones wherever they can."""

    def __init__(
        self,
        root: AptRoot,
        mirror: str,
        apt: Apt,
        pins: Iterable[LockedFile],
        keys: Mapping[str, Path] | None = None,
    ) -> None:
        self._root = root
        self._distribution, *others = archives = apt.archives()
        suites = {(archive.url, suite) for archive in archives for suite in archive.suites}
        self._pins = {
            pin.name: pin
            for pin in pins
            if (pin.details.get("url", ""), pin.details["suite"]) in suites
        }
        (root.state / "sources/pinned.list").write_text(
            f"deb [trusted=yes] copy:{STATE}/pinned ./\n"
        )
        (root.state / "pinned").mkdir()
        (root.state / "pinned/Packages").write_text("\n".join(map(_stanza, self._pins.values())))
        indexes = AptIndexes(root, mirror, archives, keys or {})
        self._releases = {suite: indexes.release(self._distribution, suite) for suite in apt.suites}
        self._third_party = {
            (stanza["Package"], stanza["Version"]): (archive, stanza)
            for archive in sorted(others, key=_priority)
            for stanza in indexes.stanzas(archive)
            if stanza["Architecture"] in ("amd64", "all")
        }

    def resolve(self, requests: Sequence[str], origin: str) -> list[LockedFile]:
        """Returns the debs to install. On a base image, those are the new and upgraded ones."""
        (self._root.state / "preferences").write_text("\n".join(self._preferences()))
        command = ["apt-get", "install", "--simulate", "-qq", "--no-upgrade"]
        output = self._root.run(*command, *map(self._keeping_pin, requests)).check(
            f"{origin}: apt cannot satisfy `debs`",
            "correct the debs that apt names above, or add a suite that has them under `apt`.",
        )
        if removed := re.findall(r"^Remv (\S+)", output, re.MULTILINE):
            raise UserError(
                f"{origin}: `debs` conflict with the base's {', '.join(removed)}.",
                "remove the conflicting deb from `debs`, or choose another base.",
            )
        chosen = re.findall(r"^Inst (\S+) (?:\[\S+\] )?\((\S+) ([^[]*)\[", output, re.MULTILINE)
        new = [row for row in chosen if not self._is_pinned(row[0], row[1])]
        if new:
            listing = self._root.run("apt-cache", "show", *(f"{n}={v}" for n, v, _ in new)).check(
                "apt cannot describe the packages that it chose", BROKEN_APT_FIX
            )
            stanzas = {s["Package"]: s for s in Deb822.iter_paragraphs(listing, use_apt_pkg=False)}
            self._pins |= {name: self._locked(stanzas[name], archives) for name, _, archives in new}
        return [self._pins[name] for name, _, _ in chosen]

    def newest(self, name: str) -> str:
        """Returns the highest version that any of the archives has."""
        listing = self._root.run("apt-cache", "show", name).check(
            f"apt cannot describe {name}", BROKEN_APT_FIX
        )
        return str(max(map(Version, re.findall(r"^Version: (\S+)", listing, re.MULTILINE))))

    def _preferences(self) -> Iterator[str]:
        """Pins each version, because apt's pins by origin would not hold behind a mirror."""
        ranked = {key: a.priority for key, (a, _) in self._third_party.items() if a.priority}
        highest = max([_PIN_PRIORITY, *(priority + 1 for priority in ranked.values())])
        ranked |= {(pin.name, pin.version): highest for pin in self._pins.values()}
        for (name, version), priority in ranked.items():
            yield f"Package: {name}\nPin: version {version}\nPin-Priority: {priority}\n"

    def _is_pinned(self, name: str, version: str) -> bool:
        return name in self._pins and self._pins[name].version == version

    def _keeping_pin(self, request: str) -> str:
        """Turns NAME/SUITE into its pinned version, since apt would take the suite's newest."""
        name, _, suite = request.partition("/")
        pin = self._pins.get(name)
        return f"{name}={pin.version}" if pin and pin.details["suite"] == suite else request

    def _locked(self, stanza: Deb822, archives: str) -> LockedFile:
        if offer := self._third_party.get((stanza["Package"], stanza["Version"])):
            archive, stanza = offer
            details = {"suite": archive.suites[0]}
        else:
            in_archives = set(re.findall(r"[:/]([a-z-]+)[, ]", archives))
            suite, release = next(
                (item for item in self._releases.items() if item[1]["Suite"] in in_archives),
                next(iter(self._releases.items())),
            )
            archive, seen = self._distribution, parsedate_to_datetime(release["Date"])
            details = {"suite": suite, "seen": f"{seen:{SNAPSHOT_TIME}}"}
        if "SHA256" not in stanza:
            raise UserError(
                f"the index of {archive.name} has no SHA-256 for {stanza['Package']}.",
                "remove that archive from `apt`, or ask its maintainers to publish SHA-256 hashes.",
            )
        details |= {"url": archive.url, "snapshot": archive.snapshot}
        details |= {field: stanza.get(field, "") for field in _RELATIONS}
        return LockedFile(
            kind="deb",
            name=stanza["Package"],
            version=stanza["Version"],
            path=posixpath.normpath(stanza["Filename"]),
            size=int(stanza["Size"]),
            sha256=stanza["SHA256"],
            details={key: value for key, value in details.items() if value},
        )


def _priority(archive: Archive) -> int:
    return archive.priority or _DEFAULT_PRIORITY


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

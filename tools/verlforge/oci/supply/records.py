"""Reads the records that package managers keep of what they have installed."""

import contextlib
import email
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Found:
    """A package that one file of an image tells of."""

    kind: str
    """Its type in a package URL."""
    name: str
    version: str
    licenses: list[str] = field(default_factory=list)
    details: dict[str, str] = field(default_factory=dict)


_LONGEST_LICENSE_NAME = 100


def python_packages(text: str) -> Iterator[Found]:
    fields = email.message_from_string(text.partition("\n\n")[0])
    classifiers = [str(line).split(" :: ") for line in fields.get_all("Classifier", [])]
    classified = [c[-1] for c in classifiers if c[0] == "License" and c[-1] != "OSI Approved"]
    # Many packages put the licence's whole text into this field.
    named = " ".join(str(fields.get("License", "")).split())
    is_name = 0 < len(named) <= _LONGEST_LICENSE_NAME and named != "UNKNOWN"
    own = fields.get("License-Expression") or (named if is_name else "")
    licenses = [str(own)] if own else classified or [named[:_LONGEST_LICENSE_NAME]] * (not is_name)
    if fields["Name"] and fields["Version"]:
        known = [name for name in licenses if name not in ("", "UNKNOWN")]
        yield Found("pypi", str(fields["Name"]).strip(), str(fields["Version"]).strip(), known)


def conda_packages(text: str) -> Iterator[Found]:
    with contextlib.suppress(ValueError, LookupError, TypeError):
        record = json.loads(text)
        name, version = str(record["name"]), str(record["version"])
        details = {key: str(record.get(key) or "") for key in ("build", "subdir")}
        yield Found("conda", name, version, _licenses(record), details)


def npm_packages(text: str) -> Iterator[Found]:
    with contextlib.suppress(ValueError, LookupError, TypeError):
        record = json.loads(text)
        if record["name"] and record["version"]:
            yield Found("npm", str(record["name"]), str(record["version"]), _licenses(record))


def _licenses(record: dict[str, object]) -> list[str]:
    return [name] if isinstance(name := record.get("license"), str) and name else []


def debs(status: str) -> Iterator[Found]:
    """Reads dpkg's status file. In a distroless image it has no Status fields."""
    for fields in map(email.message_from_string, re.split(r"\n\n+", status.strip())):
        is_gone = str(fields.get("Status", "")).endswith(("not-installed", "config-files"))
        if fields["Package"] and fields["Version"] and not is_gone:
            name, version = str(fields["Package"]), str(fields["Version"])
            source, _, own_version = str(fields.get("Source", name)).partition(" ")
            details = {
                "arch": str(fields.get("Architecture", "")),
                "source": source,
                "source_version": own_version.strip("() ") or version,
            }
            yield Found("deb", name, version, details=details)


def deb_licenses(copyright_text: str) -> list[str]:
    """Reads Debian's machine-readable format, or else the licences that the text points at."""
    named = re.findall(r"(?mi)^License:[ \t]*(\S.{0,99}?)[ \t]*$", copyright_text)
    pointed = re.findall(r"/usr/share/common-licenses/([\w.+-]*\w)", copyright_text)
    return sorted(set(named or pointed))

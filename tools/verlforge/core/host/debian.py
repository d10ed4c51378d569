"""Finds a mirror of Debian's main archive, on Debian and on any other distribution."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from verlforge.core import process

# This file tells add-apt-repository about Debian's archive. Ubuntu installs it too.
_APT_TEMPLATE = Path("/usr/share/python-apt/templates/Debian.info")


def debian_mirrors() -> str:
    """Returns apt's own URLs for Debian, separated by spaces, or else the default mirror."""
    return _apt_mirrors() or _default_mirror()


def apt_files() -> list[Path]:
    """Returns the files, present or not, that the list of mirrors depends on."""
    apt = Path("/etc/apt")
    return [apt / "sources.list", *sorted(apt.glob("sources.list.d/*")), _APT_TEMPLATE]


def _default_mirror() -> str:
    template = _APT_TEMPLATE.read_text("utf-8") if _APT_TEMPLATE.is_file() else ""
    if found := re.search(r"^BaseURI: *(\S+/debian)/?$", template, re.MULTILINE):
        return found[1]
    # With no apt, the default comes from the library that knows where each kind of package lives.
    from packageurl.contrib.purl2url import get_download_url

    url = get_download_url("pkg:deb/debian/apt@1")  # type: ignore[no-untyped-call]
    return str(url).partition("/pool/")[0]


def _apt_mirrors() -> str:
    """Returns the sources of this machine's apt that are Debian's main archive."""
    targets = ["apt-get", "indextargets", "--format", "$(REPO_URI)"]
    found = process.run([*targets, "Origin: Debian", "Label: Debian"]).stdout
    if not found and (codename := _debian_codename()):
        # Before the first `apt-get update`, apt knows its sources but not who signs them.
        for release in (codename, "stable", "testing", "unstable", "sid"):
            unverified = ["--no-release-info", f"Release: {release}", "Component: main"]
            found += process.run([*targets, *unverified]).stdout
    return " ".join(mirror for uri in found.split() for mirror in _expand_mirror_list(uri))


def _debian_codename() -> str | None:
    file = Path("/etc/os-release")
    lines = file.read_text().replace('"', "").splitlines() if file.is_file() else []
    release = dict(line.split("=", 1) for line in lines if "=" in line)
    return release.get("VERSION_CODENAME") if release.get("ID") == "debian" else None


def _expand_mirror_list(uri: str) -> Iterator[str]:
    if uri.startswith("mirror+file:"):
        lines = Path("/", uri.removeprefix("mirror+file:").strip("/")).read_text().splitlines()
        yield from (line.split()[0] for line in lines if line.startswith("http"))
    elif uri.startswith(("http:", "https:", "file:")):
        yield uri


def apt_proxy() -> str:
    assignment = process.run(["apt-config", "shell", "proxy", "Acquire::http::Proxy"]).stdout
    proxy = "".join(shlex.split(assignment)).partition("=")[2]
    return proxy if "://" in proxy else ""

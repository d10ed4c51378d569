"""The name of an image in a registry, by the grammar of the OCI distribution specification."""

from __future__ import annotations

import ipaddress
import re
from dataclasses import dataclass

DOCKER_HUB = "index.docker.io"
_LABEL = r"[a-zA-Z0-9]([a-zA-Z0-9_-]*[a-zA-Z0-9])?"
_HOST = re.compile(rf"(?P<name>{_LABEL}(\.{_LABEL})*|\[[0-9a-fA-F:]+\])(:(?P<port>[0-9]{{1,5}}))?")
_COMPONENT = re.compile(r"[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_LONGEST_NAME, _LAST_PORT = 255, 65535


class MalformedReferenceError(ValueError):
    """Its text says which rule the reference breaks."""


@dataclass(frozen=True)
class ImageReference:
    registry: str
    repository: str
    tag: str = ""
    digest: str = ""

    @classmethod
    def parse(cls, text: str) -> ImageReference:
        """As in Docker, a name with no registry is on Docker Hub."""
        name, at, digest = text.partition("@")
        if at and not re.fullmatch("sha256:[0-9a-f]{64}", digest):
            raise MalformedReferenceError("only sha256: and 64 hexadecimal digits may follow an @")
        first, slash, rest = name.partition("/")
        has_host = slash and (first == "localhost" or re.search("[.:A-Z]", first))
        registry, path = (first, rest) if has_host else (DOCKER_HUB, name)
        host = _HOST.fullmatch(registry)
        if not host or not 0 < int(host["port"] or 1) <= _LAST_PORT:
            raise MalformedReferenceError(f"{registry!r} is not a HOST or HOST:PORT")
        repository, colon, tag = path.partition(":")
        if colon and not _TAG.fullmatch(tag):
            raise MalformedReferenceError(
                "a tag has 1 to 128 letters, digits, underscores, dots and dashes, and does not "
                "start with a dot or a dash"
            )
        parts = repository.split("/")
        if len(repository) > _LONGEST_NAME or not all(map(_COMPONENT.fullmatch, parts)):
            raise MalformedReferenceError(
                f"a repository's name has up to {_LONGEST_NAME} lower-case letters and digits, "
                "with slashes, dots, dashes or underscores between them"
            )
        if registry in ("docker.io", DOCKER_HUB):
            registry, repository = DOCKER_HUB, "library/" * (len(parts) == 1) + repository
        return cls(registry, repository, tag, digest)

    @property
    def name(self) -> str:
        """The reference without its tag and digest."""
        return f"{self.registry}/{self.repository}"


def is_local(registry: str) -> bool:
    """Says whether a registry is on this machine or a private network, where TLS is optional."""
    host = re.sub(r":\d+$", "", registry).strip("[]")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith((".localhost", ".local"))
    networks = map(ipaddress.ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"))
    return address.is_loopback or any(address in network for network in networks)

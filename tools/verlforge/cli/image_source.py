"""Works out where the image that a user names is, and opens it."""

import contextlib
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from verlforge.audit.image import Image
from verlforge.audit.reader import open_blobs, open_export, open_image
from verlforge.core import process
from verlforge.core.errors import UserError, report
from verlforge.core.lockfile import LockedFile
from verlforge.core.urls import repository_of, without_credentials
from verlforge.download.image import pin_image
from verlforge.download.registry import Registry
from verlforge.lock.context import LockContext
from verlforge.sandbox.store import Store

_FILE_PREFIXES = ("oci:", "oci-archive:", "docker-archive:")
_REGISTRY, _DAEMON = "docker://", "docker-daemon:"
_REFERENCE = re.compile(
    r"(?:(?:[a-zA-Z0-9][\w.-]*|\[[\da-f:]+\])(?P<port>:\d+)?/)?[a-z0-9][a-z0-9._-]*"
    r"(?:/[a-z0-9][a-z0-9._-]*)*(?P<tag>:\w[\w.-]*)?(?P<digest>@sha256:[0-9a-f]{64})?",
    re.ASCII,
)
_ARCHIVE = re.compile(r"\.(tar|tgz|gz|zst|xz|bz2|oci)$")
_PLACES = (
    f"For an image, write NAME:TAG, or {_DAEMON}NAME for one in the local Docker, or "
    f"{_REGISTRY}NAME for one in a registry. --name chooses one of several in a file."
)


@dataclass(frozen=True)
class File:
    path: Path
    name: str = ""
    """It chooses among several images."""


@dataclass(frozen=True)
class Reference:
    text: str
    daemon: bool = True
    registry: bool = True
    """With both, the local Docker comes first, as in `docker run`."""


Source = File | Reference


def parse_source(text: str, name: str = "") -> Source:
    """Asks no server. A text that could be a mistyped path is never taken for a reference."""
    if os.path.lexists(text):
        return File(Path(text), name)
    if text.startswith(_FILE_PREFIXES):
        return _prefixed_file(text, name)
    if text.startswith((_REGISTRY, _DAEMON)):
        in_daemon = text.startswith(_DAEMON)
        bare = text.removeprefix(_DAEMON if in_daemon else "docker:").removeprefix("//")
        if not _REFERENCE.fullmatch(bare):
            raise UserError(
                f"{without_credentials(text)} does not name an image.",
                "after the prefix, write [HOST/]NAME[:TAG][@sha256:DIGEST], with NAME in lower "
                "case. Logins come from `docker login`.",
            )
        reference = Reference(bare, daemon=in_daemon, registry=not in_daemon)
    elif _is_clearly_reference(text):
        reference = Reference(text)
    else:
        raise UserError(
            f"{without_credentials(text) or repr(text)}: No such file or directory.",
            f"correct the path. {_PLACES}",
        )
    if name:
        raise UserError(
            f"--name chooses among the images of a layout or an archive, and {text} is neither.",
            "leave out --name.",
        )
    return reference


def _is_clearly_reference(text: str) -> bool:
    match = _REFERENCE.fullmatch(text)
    if not match or not any(match.groups()):
        return False
    # These are paths: saved.tar:NAME, layout:NAME and out/image-12:30.tar.
    stem = repository_of(text)
    is_layout = os.path.isfile(f"{stem}/index.json")
    return not (is_layout or _ARCHIVE.search(stem) or _ARCHIVE.search(text))


def _prefixed_file(text: str, name: str) -> File:
    """Reads PREFIX:PATH[:NAME], as skopeo does."""
    path, own = text.partition(":")[2], ""
    if not os.path.lexists(path):
        path, _, own = path.partition(":")
    if not os.path.lexists(path):
        raise UserError(f"{path or text}: No such file or directory.", "correct the path.")
    if own and name and own != name:
        raise UserError(f"{text} names another image than --name does.", "leave out one of them.")
    return File(Path(path), own or name)


def open_source(source: Source, store: Store, registry: Registry) -> Image:
    if isinstance(source, File):
        return open_image(source.path, store, source.name)
    reference, fix = source.text, "correct the image's name and tag."
    if source.daemon and (shutil.which("docker") or not source.registry):
        found = process.run(["docker", "image", "inspect", "--format={{.Id}}", "--", reference])
        if not (found.status and source.registry):
            fix = (
                "check that `docker images` works for this user and lists it. For an image in a "
                f"registry, write {_REGISTRY}{reference}."
            )
            digest = found.check(f"the local Docker cannot find {reference}", fix).strip()
            return _from_daemon(reference, digest, store)
        if not re.search(r"(?i)no such (image|object)", found.stderr):
            report(f"The local Docker does not answer: {' '.join(found.stderr.split())}")
    if source.daemon:
        fix += " It is not a file either, and no local Docker offers it."
    return _from_registry(reference, store, registry, fix)


def _from_daemon(reference: str, digest: str, store: Store) -> Image:
    report(f"Using {reference} from the local Docker, with the ID {digest}")
    with contextlib.ExitStack() as stack:

        def export() -> Path:
            report("Exporting it from Docker")
            stack.callback((file := store.scratch() / "image.tar").unlink, missing_ok=True)
            with file.open("wb") as output:
                process.run(["docker", "save", "--", digest], output=output).check(
                    f"Docker cannot export {reference}",
                    "check that Docker's disk and that of VERLFORGE_CACHE have room for it.",
                )
            return file

        return open_export(reference, digest, export, store)


def _from_registry(reference: str, store: Store, registry: Registry, fix: str) -> Image:
    report(f"Asking the registry for {reference}")
    image = pin_image(reference, registry, fix)
    report(f"Using {repository_of(reference)}@{image.digest}")
    # Once the downloads are unpacked, nothing holds them, so a full store may remove them.
    with Store(registry.settings) as downloads:

        def downloaded(files: list[LockedFile]) -> list[Path]:
            try:
                return LockContext(registry.settings, downloads, registry.crane).downloaded(files)
            except UserError as error:  # Its fix is about a stack's lock.
                fix = (
                    "run this again, which keeps the layers that have arrived. If it fails again, "
                    "check the network, and that the registry has the whole image."
                )
                raise UserError(error.problem, fix) from error

        [config], sizes = downloaded([image.config]), [layer.size for layer in image.layers]
        return open_blobs(reference, config, sizes, lambda: downloaded(image.layers), store)

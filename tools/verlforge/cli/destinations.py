"""Reads the places that a user asks an image to be pushed to. It sends no request."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from verlforge.core.errors import UserError
from verlforge.core.image_reference import ImageReference, MalformedReferenceError
from verlforge.core.urls import without_credentials

_FORMS = "write REGISTRY/REPOSITORY[:TAG], oci:FOLDER[:TAG] or docker-archive:FILE[:NAME[:TAG]]."
_OTHER_TRANSPORTS = {
    "docker-daemon": "run `tools/bazel run //images:{}.load`.",
    "sif": "run `tools/bazel build //images:{}.sif`.",
    "containers-storage": "write oci:FOLDER, and then run `podman pull oci:FOLDER`.",
    "oci-archive": "write docker-archive:FILE, or write oci:FOLDER and pack that with tar.",
    **dict.fromkeys(("dir", "file", "ostree", "tarball"), "write oci:FOLDER."),
}


@dataclass(frozen=True)
class Layout:
    folder: Path
    tag: str


@dataclass(frozen=True)
class Archive:
    file: Path
    tag: str
    """With the image's name, as `docker load` takes it."""


Destination = ImageReference | Layout | Archive


def user_path(text: str) -> Path:
    """`bazel run` changes the working directory, and a shell leaves ~ alone after a colon."""
    return Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."), os.path.expanduser(text))


def parse_destination(text: str, image: str, digest: str) -> Destination:
    """`image` is the name of the image to be pushed, and `digest` is its digest."""
    prefix, colon, rest = text.partition(":")
    shown = without_credentials(re.sub(r"^[^/]*@(?!sha256:)", "***@", text))
    if colon and not re.match(r"\d+/", rest):  # oci:5000/verl names a host and a port.
        if prefix in ("oci", "docker-archive"):
            return _file(prefix, rest, image)
        if prefix in _OTHER_TRANSPORTS:
            fix = _OTHER_TRANSPORTS[prefix].format(image)
            raise UserError(f"{shown}: a push cannot write to `{prefix}:`.", fix)
        if rest.startswith("//") and prefix != "docker":
            fix = f"leave out {prefix}://." + " Add --insecure." * (prefix == "http")
            raise UserError(f"{shown} is a URL, and not an image's reference.", fix)
    if text.startswith(("/", ".", "~")):
        raise UserError(f"{text} is a path.", f"write oci:{text} or docker-archive:{text}.")
    reference = _reference(text.removeprefix("docker://"), shown)
    if "/" not in text and re.fullmatch(r"localhost(:\d+)?|.*\..*:\d+|.*\.(tar|tgz|sif)", text):
        raise UserError(f"{text} would be taken for a repository on Docker Hub.", _FORMS)
    if reference.digest not in ("", digest):
        raise UserError(
            f"{text} names another digest than that of the image, which is {digest}.",
            "leave out the digest.",
        )
    return reference if reference.digest else replace(reference, tag=reference.tag or "latest")


def _reference(text: str, shown: str) -> ImageReference:
    try:
        return ImageReference.parse(text)
    except MalformedReferenceError as error:
        fix = _FORMS + " Logins come from `docker login`." * ("***@" in shown)
        raise UserError(f"{shown!r} is not an image's reference: {error}.", fix) from error


def _file(transport: str, text: str, image: str) -> Layout | Archive:
    name, _, tag = text.partition(":")
    if not name:
        raise UserError(f"{transport}:{text} names no path.", _FORMS)
    path = user_path(name)
    if transport == "oci":
        if tag and not re.fullmatch(r"[A-Za-z0-9]+(([-._:@+/]|--)[A-Za-z0-9]+)*", tag):
            raise UserError(
                f"oci:{text}: {tag!r} cannot name an image in a layout.",
                "use letters and digits, with single dots, dashes or underscores between them.",
            )
        return Layout(path, tag or "latest")
    tag = tag or f"verlforge/{image.lower()}"
    if (named := _reference(tag, tag)).digest or path.is_dir() or name.endswith("/"):
        raise UserError(
            f"{transport}:{text} must name a file, and then an image with no digest.",
            "write, for example, docker-archive:image.tar:team/verl:1.",
        )
    return Archive(path, tag if named.tag else f"{tag}:latest")

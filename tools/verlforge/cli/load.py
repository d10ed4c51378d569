"""Loads the image into Docker. DOCKER_HOST or the current Docker context picks the daemon."""

import argparse
import os

import docker
import requests
from docker.context import ContextAPI
from docker.errors import DockerException

from verlforge.archive.tar import tar_chunks
from verlforge.core.errors import UserError
from verlforge.oci.built import BuiltImage
from verlforge.oci.export import archive_entries

_TIMEOUT_S = 3600  # The daemon is silent while it unpacks.


def _client() -> docker.DockerClient:
    if not os.environ.get("DOCKER_HOST"):
        context = ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT"))
        if context is not None and context.Name != "default":
            return docker.DockerClient(
                context.Host, timeout=_TIMEOUT_S, tls=context.TLSConfig or False
            )
    return docker.from_env(timeout=_TIMEOUT_S)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tags", nargs="*", metavar="TAG", help="default: verlforge/NAME:latest")


def run(arguments: argparse.Namespace) -> None:
    image = BuiltImage.load(arguments.image)
    given = arguments.tags or [f"verlforge/{image.name.lower()}"]
    tags = [tag if ":" in tag.rpartition("/")[2] else f"{tag}:latest" for tag in given]
    try:
        # An empty chunk would end the HTTP body.
        _client().images.load(filter(None, tar_chunks(archive_entries(image, tags))))  # type: ignore[arg-type]
    except (DockerException, requests.RequestException) as error:
        raise UserError(
            f"Docker did not load {', '.join(tags)}: {error}",
            "check that `docker info` works for this user and that the tag is in lower case. "
            f"`tools/bazel run //images:{image.name}.run` needs no daemon.",
        ) from error
    print(f"Loaded {', '.join(tags)}")

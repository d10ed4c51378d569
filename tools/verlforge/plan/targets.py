"""The targets of @verlforge_stacks."""

from collections.abc import Iterable

from verlforge.core.lockfile import LockedFile

REPOSITORY = "@verlforge_stacks//"


def fetch_name(file: LockedFile) -> str:
    """The name of the one target that fetches this file for every stack."""
    return f"{file.kind}/{file.name}/{file.sha256[:12]}"


def checkout_name(folder: str) -> str:
    return f"{folder}.checkout.tar"


def label_of(file: LockedFile) -> str:
    return f"{REPOSITORY}:{fetch_name(file)}"


def labels_of(files: Iterable[LockedFile]) -> list[str]:
    return list(map(label_of, files))

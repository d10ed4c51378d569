"""What the commands `lock` and `why` share: finding a stack, and reaching the registries."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from verlforge.config.source_set import SourceSet
from verlforge.core.host.discover import discover
from verlforge.lock.context import LockContext
from verlforge.sandbox.store import Store

BORROWED_FIX = "to change what is locked, extend the stack and set `wheels`, `native` or the like."


def locate(argument: str) -> tuple[Path, str]:
    """Returns the workspace and the stack's name, given cpu, //images:cpu or images/cpu."""
    workspace = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", "."))
    folder = Path(argument.replace(":", "/"))
    folder = folder.parent if folder.suffix == ".yaml" else folder
    if any((workspace / folder).glob("stack*.yaml")):
        workspace = (workspace / folder).resolve().parents[1]
    return workspace, folder.name


@contextlib.contextmanager
def lock_context(crane: Path) -> Iterator[LockContext]:
    settings = discover(os.environ)
    if settings.ca_bundle:
        os.environ["SSL_CERT_FILE"] = settings.ca_bundle  # rattler reads no other setting.
    with Store(settings) as store:
        yield LockContext(settings, store, crane)


def upgrade_command(source_set: SourceSet, stack: str, names: Sequence[str] = ()) -> str:
    return source_set.lock_command(" ".join([stack, "--upgrade", *names]))

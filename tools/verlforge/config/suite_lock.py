"""ci/lock.json: the models, data sets and git commit that the suites use."""

import dataclasses
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from verlforge.config.definition import digest_of
from verlforge.config.suite_files import SuiteFiles
from verlforge.config.suites import Catalog
from verlforge.config.verl_config import VerlConfig
from verlforge.core.errors import UserError
from verlforge.core.files import write_atomically
from verlforge.core.lockfile import lock_document
from verlforge.core.model_pin import Pin

FORMAT = 1


@dataclass(frozen=True)
class SourcePin:
    requested: str
    """A digest of the URL and tag, which may hold a password and so are not copied here."""
    commit: str
    listed_for: str
    tests: dict[str, list[str]]
    """Each test file, with the required models that it names."""


@dataclass(frozen=True)
class SuiteLock:
    pins: dict[str, Pin] = field(default_factory=dict)
    """The pins by request: `model Org/Name` or `dataset Org/Name`, with any @REVISION."""
    source: SourcePin | None = None


def requests_of(config: VerlConfig, catalog: Catalog) -> list[str]:
    """Lists what must be locked: what the configuration requires and what our own tests need."""

    def requests() -> Iterator[str]:
        for record in catalog.own_files.values():
            yield from (f"model {name}" for name in record.models)
            yield from (f"dataset {name}" for name in record.datasets)
        yield from (f"model {request}" for request in config.required_models)
        yield from (f"dataset {request}" for request in config.required_datasets)

    return sorted({request.partition("@")[0]: request for request in requests()}.values())


def source_digests(config: VerlConfig) -> tuple[str, str]:
    """Returns the values that a current SourcePin has as `requested` and `listed_for`."""
    return (
        digest_of({"url": config.repo_url, "tag": config.repo_tag}),
        digest_of({"folder": config.test_dir, "models": config.model_names()}),
    )


def read_suite_lock(path: Path) -> SuiteLock:
    if not path.exists():
        return SuiteLock()
    with lock_document(path, FORMAT) as document:
        pins = {request: Pin.from_json(pin) for request, pin in document["pins"].items()}
        return SuiteLock(pins, SourcePin(**document["source"]) if document["source"] else None)


def write_suite_lock(lock: SuiteLock, path: Path) -> None:
    document = {"format": FORMAT, **dataclasses.asdict(lock)}
    write_atomically(path, (json.dumps(document, indent=1) + "\n").encode())


def locked_source(lock: SuiteLock, config: VerlConfig, files: SuiteFiles) -> SourcePin:
    source = lock.source
    if source is None or (source.requested, source.listed_for) != source_digests(config):
        raise UserError(
            f"{files.lock} is out of date because it does not pin `repo_tag` {config.repo_tag} "
            "as configured.",
            f"{files.how_to_lock()}.",
        )
    return source

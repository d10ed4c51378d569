"""Finds a pinned model's files and links them into the tree, so that nothing is copied."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from verlforge.core.action import run_action
from verlforge.core.errors import UserError
from verlforge.core.files import sha256_of
from verlforge.core.host.settings import load_settings
from verlforge.core.model_pin import Pin, PinnedFile
from verlforge.download.hub import Hub, HubError


@dataclass(frozen=True)
class LinkSpec:
    pin: Pin
    ci_cache: str
    outputs: dict[str, Path]
    """Maps each of the pin's files to the link that is made for it."""


class _Search:
    """Tries the flat CI cache, the user's Hugging Face cache, the mirror folder, then the hub.

    A faulty copy is an error, because skipping it would hide the fault from the cache's owner.
    """

    def __init__(self, pin: Pin, ci_cache: str, hub: Hub) -> None:
        self._pin = pin
        self._hub = hub
        self._hub_fix = "set HF_ENDPOINT to a hub that has this commit."
        self._flat = Path(ci_cache, pin.name.rpartition("/")[2]) if ci_cache else None
        repository = f"{pin.kind}s--{pin.name.replace('/', '--')}"
        self._snapshot = hub.user_cache() / repository / "snapshots" / pin.commit

    def find(self, file: PinnedFile) -> Path:
        searched: list[str] = []
        for source, path in self._candidates(file, searched):
            if fault := _fault(path, file):
                raise self._error(
                    [*searched, f"{source}: {fault}"],
                    f"replace or remove that copy. If another revision is meant, write "
                    f"{self._pin.name}@COMMIT in ci/verl_config.yml and run "
                    "`tools/bazel run //tools:lock -- models`.",
                )
            return path.resolve()
        raise self._error(searched, f"copy it into one of those folders. Or {self._hub_fix}")

    def _candidates(self, file: PinnedFile, searched: list[str]) -> Iterator[tuple[str, Path]]:
        if self._flat and _is_there(self._flat):
            yield f"CI cache {self._flat}", self._flat / file.path
        searched.append(f"CI cache {self._flat}: absent" if self._flat else "CI cache: none is set")
        # A Hugging Face cache holds only the files that someone has asked for.
        if _is_there(self._snapshot / file.path):
            yield f"Hugging Face cache {self._snapshot}", self._snapshot / file.path
        searched.append(f"Hugging Face cache {self._snapshot}: {file.path} is absent")
        if mirror := self._hub.mirror:
            if _is_there(copy := mirror.file(file.sha256)):
                yield f"mirror {copy}", copy
            searched.append(f"mirror {mirror.path}: {file.path} is absent")
        pin = self._pin
        try:
            downloaded = self._hub.download(pin.kind, pin.name, pin.commit, file.path)
        except HubError as error:
            searched.append(f"hub {self._hub.url}: {error}")
            self._hub_fix = error.fix(self._hub_fix)
        else:
            yield f"hub {self._hub.url}, saved as {downloaded}", downloaded

    def _error(self, searched: list[str], fix: str) -> UserError:
        pin = self._pin
        heading = (
            f"the {pin.kind} {pin.name} (commit {pin.commit[:12]}) is not available. Searched:"
        )
        return UserError("\n    ".join([heading, *searched]), fix)


def _is_there(path: Path) -> bool:
    return path.is_symlink() or path.exists()


def _fault(path: Path, file: PinnedFile) -> str | None:
    for part in (path, *path.parents):
        if part.is_symlink() and not part.exists():
            return f"{part} is a dangling link to {part.readlink()}"
    if not path.is_file():
        return f"{file.path} is missing"
    if (size := path.stat().st_size) != file.size:
        return f"{file.path} has {size} bytes, the lock says {file.size}"
    if (sha256 := sha256_of(path)) != file.sha256:
        return f"{file.path} has SHA-256 {sha256}, the lock says {file.sha256}"
    return None


def find_files(pin: Pin, ci_cache: str, hub: Hub) -> dict[str, Path]:
    search = _Search(pin, ci_cache, hub)
    return {file.path: search.find(file) for file in pin.files}


def link_tree(spec: LinkSpec) -> None:
    """Makes the links. Bazel follows them, so it notices when a target changes or disappears."""
    found = find_files(spec.pin, spec.ci_cache, Hub(load_settings()))
    for path, output in spec.outputs.items():
        output.symlink_to(found[path])


if __name__ == "__main__":
    run_action(link=link_tree)

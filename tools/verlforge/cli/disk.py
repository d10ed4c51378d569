"""Shows how much disk space verlforge uses, and frees it. A build makes again what it needs."""

import argparse
import fcntl
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from verlforge.core.errors import UserError
from verlforge.core.files import disk_usage, remove_tree
from verlforge.core.host.settings import HostSettings, load_settings
from verlforge.sandbox.store import Store

_QUICK_TO_REMAKE = ("roots", "downloads", "bytecode", "outputs")
_FREEABLE = ("roots", "downloads", "bytecode", "actions", "outputs")


@dataclass(frozen=True)
class _Part:
    holds: str
    folders: Sequence[Path]
    free: Callable[[], None] | None

    def size(self) -> int:
        return sum(map(disk_usage, self.folders))


def _parts(settings: HostSettings, outputs: Path) -> dict[str, _Part]:
    def deletable(holds: str, *folders: Path) -> _Part:
        def free() -> None:
            for folder in folders:
                remove_tree(folder)

        return _Part(holds, folders, free)

    cache = Path(settings.cache_dir)
    downloads = (cache / name for name in ("hub", "repodata", "uv"))
    actions = Path(os.environ.get("HOME", "/"), ".cache/verlforge/actions")  # As in .bazelrc.
    return {
        "roots": _Part(
            "unpacked packages; those in use stay", [cache / "roots"], Store(settings).clear
        ),
        "downloads": deletable("models, and the resolvers' indexes", *downloads),
        "bytecode": deletable("each package's latest compiled Python", cache / "bytecode"),
        "actions": deletable("the disk cache, with every compiled shard", actions),
        "tools": _Part(
            "Bazel and Python; delete while Bazel is shut down", [cache / "tools"], None
        ),
        "clusters": _Part("freed by //tools:cluster -- stop", [cache / "clusters"], None),
        "edits": _Part(
            "your edits from a failed `.patch`; delete by hand", [cache / "edits"], None
        ),
        # The outputs are freed last, because this program is one of them.
        "outputs": _Part("this workspace's bazel-out", [outputs], lambda: _free_outputs(outputs)),
    }


def _free_outputs(outputs: Path) -> None:
    with (outputs.parents[2] / "lock").open("r+") as lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB, 1)  # As Bazel's client does.
        except OSError as error:
            raise UserError(
                "the outputs cannot be freed while Bazel is building in this workspace.",
                "run this again when that build has ended.",
            ) from error
        for folder in outputs.glob("*/bin"):
            remove_tree(folder)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--free",
        nargs="*",
        choices=[*_FREEABLE, "all"],
        help=f"default: {', '.join(_QUICK_TO_REMAKE)}, which need no compiling to make again",
    )


def run(arguments: argparse.Namespace) -> None:
    outputs = next((folder for folder in Path.cwd().parents if folder.name == "bazel-out"), None)
    if not outputs:
        raise UserError(
            f"cannot find Bazel's outputs above {Path.cwd()}.",
            "start this command with `tools/bazel run //tools:disk`.",
        )
    parts, wanted = _parts(load_settings(), outputs), arguments.free
    chosen = [] if wanted is None else _FREEABLE if "all" in wanted else wanted or _QUICK_TO_REMAKE
    total = 0
    for name, part in parts.items():
        size, freed = part.size(), ""
        if part.free and name in chosen:
            part.free()
            size, freed = (left := part.size()), f" (freed {(size - left) / 1e9:.1f} GB)"
        total += size
        print(f"{size / 1e9:6.1f} GB  {name:9}  {part.holds}{freed}", flush=True)
        print(f"{'':22}{' '.join(map(str, part.folders))}")
    print(f"{total / 1e9:6.1f} GB  in all")

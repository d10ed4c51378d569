"""Checks that this machine can build images, and says how to fix each problem."""

import argparse
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from verlforge.cli import doctor_checks as checks
from verlforge.core.errors import UserError
from verlforge.core.host.discover import discover


def _checks(build_folder: Path) -> Iterator[tuple[str, Callable[[], str]]]:
    settings = discover(os.environ)
    cache = Path(settings.cache_dir)
    cache.mkdir(parents=True, exist_ok=True)
    yield "user namespaces", checks.user_namespaces
    yield "overlays", partial(checks.overlays, cache)
    yield "disk for the cache", partial(checks.disk, cache, "set VERLFORGE_CACHE")
    yield "disk for outputs", partial(checks.disk, build_folder, "pass --output_user_root")
    yield "unpacked roots", partial(checks.roots, settings)
    yield "memory", checks.memory
    yield "PyPI", partial(checks.pypi, settings)
    yield "conda-forge", partial(checks.conda, settings)
    yield "Debian", partial(checks.debian, settings)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command has no arguments."""


def run(arguments: argparse.Namespace) -> int:
    failures = 0
    for name, check in _checks(build_folder=Path.cwd()):
        try:
            print(f"ok    {name}: {check()}", flush=True)
        except UserError as error:
            failures += 1
            print(f"FAIL  {name}: {error}".replace("\n", "\n      "), flush=True)
    return 1 if failures else 0

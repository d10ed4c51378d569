"""Checks that this machine can build images, and says how to mend what it cannot do."""

import argparse
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from verlforge.cli import doctor_checks as checks
from verlforge.core.errors import UserError, run_main
from verlforge.core.host.discover import discover


def _checks(build_folder: Path) -> Iterator[tuple[str, Callable[[], str]]]:
    settings = discover(os.environ)
    cache = Path(settings.cache_dir)
    cache.mkdir(parents=True, exist_ok=True)
    yield "user namespaces", checks.user_namespaces
    yield "overlays", partial(checks.overlays, cache)
    yield "disk for the cache", partial(checks.disk, cache, "set VERLFORGE_CACHE")
    yield "disk for outputs", partial(checks.disk, build_folder, "pass --output_user_root")
    yield "memory", checks.memory
    yield "PyPI", partial(checks.pypi, settings)
    yield "conda-forge", partial(checks.conda, settings)
    yield "Debian", partial(checks.debian, settings)


def main() -> int:
    argparse.ArgumentParser(prog="tools/bazel run //tools:doctor", description=__doc__).parse_args()
    failures = 0
    for name, check in _checks(build_folder=Path.cwd()):
        try:
            print(f"ok    {name}: {check()}", flush=True)
        except UserError as error:
            failures += 1
            print(f"FAIL  {name}: {error}".replace("\n", "\n      "), flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    run_main(main)

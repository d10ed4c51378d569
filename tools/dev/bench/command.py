"""Times verlforge beside Dockerfiles, on the same local packages. Run it on an idle machine."""

import argparse
import json
import os
import signal
from collections.abc import Iterator
from pathlib import Path

from dev.bench import report
from dev.bench.assemble import assemble_rows
from dev.bench.kernel import kernel_rows
from dev.bench.runner import runner_rows
from dev.bench.scale import scale_rows
from dev.bench.services import check_programs
from verlforge.config.definition import load_definition
from verlforge.core.errors import UserError
from verlforge.core.files import write_atomically
from verlforge.core.host.discover import discover
from verlforge.lock.context import LockContext
from verlforge.oci.built import BuiltImage
from verlforge.sandbox.store import Store

_WORKS = ("assemble", "scale", "runner", "kernel")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("works", nargs="*", metavar="WORK", help=f"of {', '.join(_WORKS)}; default: all")
    add("--json", type=Path, metavar="FILE", help="also write the results there")
    add("--no-peers", dest="peers", action="store_false", help="time verlforge alone")
    add("--stack", default="cuda_sm90", help="default: %(default)s")
    add("--bump", default="transformers==5.8.1", help="for assemble; default: %(default)s")
    add("--packages", type=int, default=30, help="for scale; default: %(default)s")
    add("--target", action="append", help="for runner; default: the ROCm digest and //ci:verl")
    add("--subset", action="store_true", help="for kernel: a third of the kernel files")


def _rows(
    work: str, arguments: argparse.Namespace, cluster: BuiltImage, bench: LockContext
) -> Iterator[report.Row]:
    if work == "runner":
        targets = arguments.target or ["//images:rocm_gfx942.digest", "//ci:verl"]
        return runner_rows(targets, cluster, bench)
    stack = load_definition(arguments.stack)
    if work == "assemble":
        return assemble_rows(stack, arguments.bump, bench, arguments.peers)
    if work == "scale":
        return scale_rows(stack, arguments.packages, bench, arguments.peers)
    if stack.stack.vendor != "cuda" or "flash_attention" not in stack.recipes:
        raise UserError(f"{stack.stack_file} compiles no flash-attention.", "give another --stack.")
    return kernel_rows(stack, arguments.subset, bench, arguments.peers)


def run(arguments: argparse.Namespace) -> None:
    if unknown := set(arguments.works) - set(_WORKS):
        arguments.usage_error(f"WORK is one of {', '.join(_WORKS)}, not {min(unknown)}")
    if arguments.packages < 1:
        arguments.usage_error("--packages must be 1 or more")
    arguments.works = arguments.works or _WORKS
    cluster = BuiltImage.load(arguments.image).absolute()
    output = arguments.json and Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."), arguments.json)
    if output and (output.is_dir() or not output.parent.is_dir()):
        raise UserError(f"--json {output} cannot be written.", "name a file in an existing folder.")
    if set(arguments.works) != {"runner"}:
        check_programs(with_docker=arguments.peers)
    os.chdir(os.environ.get("BUILD_WORKSPACE_DIRECTORY", "."))
    if not Path("tools/verlforge").is_dir():
        raise UserError("this is not verlforge's own workspace.", "run it in a clone of verlforge.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that its servers are stopped.
    settings, rows = discover(os.environ), list[report.Row]()
    try:
        for work in arguments.works:
            with Store(settings) as store:
                rows += _rows(work, arguments, cluster, LockContext(settings, store))
    finally:
        if rows:  # A later failure must not lose an hour's results.
            print("\n".join(report.lines(rows)))
            if output:
                write_atomically(output, json.dumps(report.to_json(rows), indent=1).encode())

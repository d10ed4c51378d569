"""Times verlforge beside Dockerfiles, on the same local packages. Run it on an idle machine."""

import argparse
import json
import os
import signal
from collections.abc import Iterator
from pathlib import Path

from dev.bench import buildkit, report
from dev.bench.assemble import assemble_rows
from dev.bench.chart import chart
from dev.bench.kernel import Package, kernel_rows
from dev.bench.runner import runner_rows
from dev.bench.scale import scale_rows
from dev.bench.services import check_programs
from dev.bench.table import methods, table
from verlforge.config.definition import load_definition
from verlforge.core.errors import UserError
from verlforge.core.files import write_atomically
from verlforge.core.host.discover import discover
from verlforge.lock.context import LockContext
from verlforge.oci.built import BuiltImage
from verlforge.sandbox.store import Store

_WORKS = ("assemble", "scale", "runner", "kernel")
_FLASH_ATTENTION = "flash_attention"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("works", nargs="*", metavar="WORK", help=f"of {', '.join(_WORKS)}; default: all")
    add("--json", type=_path, metavar="FILE", help="also write the results there")
    add("--chart", type=_path, metavar="FILE", help="also draw them there, as SVG")
    saved = "run nothing, and show the results in this JSON; several are joined"
    add("--saved", type=_path, action="append", metavar="FILE", help=saved)
    add("--no-peers", dest="peers", action="store_false", help="time verlforge alone")
    add("--stack", default="cuda_sm90", help="default: %(default)s")
    add("--bump", default="transformers==5.8.1", help="for assemble; default: %(default)s")
    add("--packages", type=int, default=30, help="for scale; default: %(default)s")
    targets = "for runner; default: the ROCm digest and //ci:verl"
    add("--target", dest="targets", action="append", metavar="TARGET", help=targets)
    subset = "for kernel: only bf16 and head size 32, without the four optional features"
    add("--subset", action="store_true", help=subset)
    add("--recipe", default=_FLASH_ATTENTION, help="for kernel; default: %(default)s")
    module = "for kernel: the Python file to edit; default: %(default)s"
    add("--module", default="flash_attn/bert_padding.py", help=module)


def _path(text: str) -> Path:
    return Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."), text).absolute()


def run(arguments: argparse.Namespace) -> None:
    if unknown := set(arguments.works) - set(_WORKS):
        arguments.usage_error(f"WORK is one of {', '.join(_WORKS)}, not {min(unknown)}")
    if arguments.packages < 1:
        arguments.usage_error("--packages must be 1 or more")
    if arguments.saved and arguments.works:
        arguments.usage_error("--saved runs nothing, so it takes no WORK")
    if arguments.subset and arguments.recipe != _FLASH_ATTENTION:
        arguments.usage_error(f"only {_FLASH_ATTENTION} has a --subset")
    for flag, file in (("--json", arguments.json), ("--chart", arguments.chart)):
        if file and (file.is_dir() or not file.parent.is_dir()):
            raise UserError(
                f"{flag} {file} cannot be written.", "name a file in an existing folder."
            )
    if arguments.saved:
        _save(document := _joined(arguments.saved), arguments)
        print(table(document), end="")
    else:
        _measure(arguments)


def _measure(arguments: argparse.Namespace) -> None:
    works, cluster = arguments.works or _WORKS, BuiltImage.load(arguments.image).absolute()
    if needs_docker := set(works) != {"runner"}:
        check_programs(with_docker=arguments.peers)
    tools = buildkit.versions() if needs_docker and arguments.peers else ""
    os.chdir(os.environ.get("BUILD_WORKSPACE_DIRECTORY", "."))
    if not Path("tools/verlforge").is_dir():
        raise UserError("this is not verlforge's own workspace.", "run it in a clone of verlforge.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that its servers are stopped.
    settings, rows = discover(os.environ), dict[str, report.Row]()
    try:
        for work in works:
            with Store(settings) as store:
                for row in _rows(work, arguments, cluster, LockContext(settings, store)):
                    rows[row.work] = row  # A row may come again, with more runs.
                    _save(report.to_json(rows.values(), tools), arguments)
            if work != works[-1]:
                print(table(report.to_json(rows.values(), tools)), flush=True)
    finally:
        if rows:
            document = report.to_json(rows.values(), tools)
            print(table(document) + "\n".join(methods(document)))


def _rows(
    work: str, arguments: argparse.Namespace, cluster: BuiltImage, bench: LockContext
) -> Iterator[report.Row]:
    if work == "runner":
        targets = arguments.targets or ["//images:rocm_gfx942.digest", "//ci:verl"]
        return runner_rows(targets, cluster, bench)
    stack = load_definition(arguments.stack)
    if work == "assemble":
        return assemble_rows(stack, arguments.bump, bench, arguments.peers)
    if work == "scale":
        return scale_rows(stack, arguments.packages, bench, arguments.peers)
    recipe = stack.recipes.get(arguments.recipe)
    if stack.stack.vendor != "cuda" or not (recipe and recipe.build.shards):
        raise UserError(
            f"{stack.stack_file} compiles no CUDA kernels of {arguments.recipe} in shards.",
            "give another --stack or --recipe.",
        )
    package = Package(stack, arguments.recipe, arguments.module, arguments.subset)
    return kernel_rows(package, cluster, bench, arguments.peers)


def _save(document: report.Document, arguments: argparse.Namespace) -> None:
    if arguments.json:
        write_atomically(arguments.json, f"{json.dumps(document, indent=1)}\n".encode())
    if arguments.chart:
        write_atomically(arguments.chart, chart(document).encode())


def _joined(files: list[Path]) -> report.Document:
    """Of two rows for the same work, the later one counts."""
    whole: report.Document = {}
    for file in files:
        try:
            table(part := json.loads(file.read_bytes()))
        except (OSError, ValueError, KeyError, TypeError) as error:
            problem = f"--saved {file} holds no results of this benchmark: {error!r}"
            raise UserError(problem, "name a file that its --json wrote.") from error
        if whole.get("machine", part["machine"]) != part["machine"]:
            raise UserError(f"{file} is from another machine.", "join the runs of one machine.")
        rows = {row["work"]: row for row in [*whole.get("rows", []), *part["rows"]]}
        tools = part["peer_tools"] or whole.get("peer_tools", "")
        whole = part | {"peer_tools": tools, "rows": list(rows.values())}
    return whole

"""Audits any container image, with no GPU.

Exits with 0 if it is clean, 1 if there are findings, and 2 if the input is unusable.
"""

import argparse
import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from verlforge.audit import contents
from verlforge.audit.junit import junit
from verlforge.audit.report import CHECKS, FORMAT, audit, subject_of
from verlforge.audit.sarif import sarif
from verlforge.audit.subject import Subject
from verlforge.cli import doctor_checks
from verlforge.cli.image_source import Source, open_source, parse_source
from verlforge.config.architectures import parse_architectures, vendor_of
from verlforge.config.audit import AuditSettings
from verlforge.config.lineage import load_stack_file
from verlforge.core.errors import UserError, report
from verlforge.core.host.discover import discover
from verlforge.download.registry import Registry
from verlforge.sandbox.store import Store

ERROR_STATUS = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        metavar="IMAGE",
        help="an OCI layout, a file from `docker save`, or NAME:TAG, which comes from the local "
        "Docker if that has it and else from its registry. The prefixes docker://, docker-daemon:, "
        "oci:, oci-archive: and docker-archive: choose one place",
    )
    add("--name", default="", help="which image, if the input has several")
    add("--vendor", choices=("cpu", "rocm", "cuda"), default="", help="default: that of torch")
    add("--architectures", type=_architectures, default=[], metavar="gfx942,gfx950|sm_90")
    add("--settings", type=Path, metavar="FILE", help="a YAML file with a stack's `audit` key")
    add("--package", action="append", default=[], help="check all imports of this package too")
    add("--python", default="", metavar="PATH", help="default: the first on the image's PATH")
    add(
        "--host-path", action="append", default=[], metavar="PATH", help="report files that name it"
    )
    add("--only", action="append", choices=list(CHECKS), help="run just this check")
    add("--json", action="store_true", help="print the result as JSON")
    add("--junit", type=Path, metavar="FILE", help="also write the report as JUnit XML")
    add("--sarif", type=Path, metavar="FILE", help="also write the report as SARIF 2.1.0")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--space", action="store_true", help="instead, list what takes the space")
    instead("--diff", metavar="OLDER", help="instead, list what differs from that image")


def _architectures(text: str) -> list[str]:
    try:
        names = parse_architectures(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    if len(set(map(vendor_of, names))) != 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a list such as gfx942,gfx950 or sm_90")
    return names


def _settings(arguments: argparse.Namespace) -> AuditSettings:
    file = arguments.settings
    settings = load_stack_file(file).audit if file else AuditSettings()
    return settings.model_copy(update={"packages": [*settings.packages, *arguments.package]})


def _check_outputs(arguments: argparse.Namespace) -> None:
    """A wrong path should not come to light only after a long audit."""
    files = list(filter(None, [arguments.junit, arguments.sarif]))
    if files and (arguments.space or arguments.diff is not None):
        arguments.usage_error("--space and --diff run no checks, so they write no JUnit or SARIF")
    if len(set(map(os.path.abspath, files))) < len(files):
        arguments.usage_error("--junit and --sarif must name different files")
    for file in files:
        if os.path.isdir(file):
            raise UserError(f"{file} is a folder.", "name the file to write the report to.")
        if not os.path.isdir(file.parent):
            raise UserError(
                f"cannot write {file}, because there is no folder {file.parent}.",
                "make that folder, or correct the path.",
            )


def _write(file: Path, content: bytes) -> None:
    try:
        file.write_bytes(content)
    except OSError as error:
        raise UserError(f"cannot write {file}: {error.strerror}.", "name another file.") from error


def run(arguments: argparse.Namespace) -> int:
    crane = arguments.crane.resolve() if arguments.crane else Path("crane")
    os.chdir(os.environ.get("BUILD_WORKING_DIRECTORY", "."))
    vendor, architectures = arguments.vendor, arguments.architectures
    settings = _settings(arguments)
    _check_outputs(arguments)
    if vendor and architectures and vendor_of(architectures[0]) != vendor:
        raise UserError(
            f"{architectures[0]} is no GPU of the vendor {vendor}.",
            "leave out --vendor, or list that vendor's GPUs in --architectures.",
        )

    def show(document: dict[str, Any], lines: Iterable[str]) -> None:
        print(
            json.dumps({"format": FORMAT, **document}, indent=1)
            if arguments.json
            else "\n".join(lines)
        )

    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    source = parse_source(arguments.source, arguments.name)
    older = None if arguments.diff is None else parse_source(arguments.diff)
    with Store(host := discover(os.environ)) as store:

        def opened(source: Source) -> Subject:
            image, paths = open_source(source, store, Registry(crane, host)), arguments.host_path
            return subject_of(image, settings, vendor, architectures, arguments.python, paths)

        if arguments.installed:  # The sandbox's own errors send the user to a Bazel target.
            doctor_checks.user_namespaces()
            doctor_checks.overlays(Path(host.cache_dir))
        subject = opened(source)
        if arguments.space:
            show(found := contents.space(subject), contents.space_lines(found))
            return 0
        if older:
            found = contents.differences(opened(older), subject)
            show(found, contents.difference_lines(found))
            return 0
        result = audit(subject, arguments.only or (), report)
    try:
        show(result.to_json(), result.lines())
    finally:  # The files are written even if stdout is a pipe that has been closed.
        if arguments.junit:
            _write(arguments.junit, junit(result, arguments.source))
        if arguments.sarif:
            _write(arguments.sarif, sarif(result, arguments.source))
    return int(bool(result.findings))

"""Audits any OCI layout or `docker save` archive, with no GPU.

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
from verlforge.audit.reader import open_image
from verlforge.audit.report import CHECKS, FORMAT, audit, subject_of
from verlforge.audit.subject import Subject
from verlforge.config.architectures import parse_architectures, vendor_of
from verlforge.config.audit import AuditSettings
from verlforge.config.lineage import load_stack_file
from verlforge.core.errors import UserError
from verlforge.core.host.discover import discover
from verlforge.sandbox.store import Store

ERROR_STATUS = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("layout", type=Path, metavar="LAYOUT")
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
    add("--json", action="store_true")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--space", action="store_true", help="instead, list what takes the space")
    instead("--diff", type=Path, metavar="OLDER", help="instead, list what differs from that image")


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


def run(arguments: argparse.Namespace) -> int:
    os.chdir(os.environ.get("BUILD_WORKING_DIRECTORY", "."))
    vendor, architectures = arguments.vendor, arguments.architectures
    settings = _settings(arguments)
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
    with Store(discover(os.environ)) as store:

        def opened(path: Path, name: str = "") -> Subject:
            image, paths = open_image(path, store, name), arguments.host_path
            return subject_of(image, settings, vendor, architectures, arguments.python, paths)

        subject = opened(arguments.layout, arguments.name)
        if arguments.space:
            show(found := contents.space(subject), contents.space_lines(found))
        elif arguments.diff:
            found = contents.differences(opened(arguments.diff), subject)
            show(found, contents.difference_lines(found))
        else:
            report = audit(subject, arguments.only or ())
            show(report.to_json(), report.lines())
            return int(bool(report.findings))
    return 0

"""Writes a first stack from a Dockerfile, an image or the output of `pip freeze`.

It lists whatever it cannot translate, with the line and what to do.
"""

import argparse
import json
import os
import re
import tarfile
from pathlib import Path

from verlforge.audit.reader import open_image
from verlforge.config.architectures import parse_architectures, vendor_of
from verlforge.core.errors import UserError
from verlforge.core.host.discover import discover
from verlforge.importing.choices import Choices
from verlforge.importing.context import Context
from verlforge.importing.dockerfile import Dockerfile, from_dockerfile
from verlforge.importing.draft import Draft, Kind
from verlforge.importing.image import from_image
from verlforge.importing.installed import from_freeze
from verlforge.importing.python_packages import Install
from verlforge.importing.secrets import hidden
from verlforge.importing.sources import complete_sources
from verlforge.importing.stack_text import check, note_lines, stack_text
from verlforge.importing.system import PYTHONS, RELEASES, System
from verlforge.importing.workspace import add_stack, new_stack_file, repository_name
from verlforge.lock.context import LockContext
from verlforge.sandbox.store import Store

_REFERENCE = (
    r"\w[\w.-]*(:\d+)?(/[a-z0-9][a-z0-9._-]*)*(:\w[\w.-]*|(:\w[\w.-]*)?@sha256:[0-9a-f]{64})"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        metavar="SOURCE",
        help="a Dockerfile, a file from `pip freeze`, an image as NAME:TAG, an OCI layout, or a "
        "file from `docker save`",
    )
    add("--name", required=True, type=_name, help="the new stack's folder in images/")
    add("--offline", action="store_true", help="contact no registry, index or git server")
    add = parser.add_argument_group("for a Dockerfile, as in `docker build`").add_argument
    add("--build-arg", action="append", default=[], metavar="NAME[=VALUE]")
    # The command line itself has a `target`, which is Bazel's.
    add("--target", dest="stage", default="", metavar="STAGE", help="default: the last stage")
    add("--context", type=Path, metavar="FOLDER", help="default: the Dockerfile's folder")
    add = parser.add_argument_group("in place of what the import finds out").add_argument
    add("--vendor", choices=("cpu", "rocm", "cuda"), default="")
    add("--architectures", type=_architectures, default=[], metavar="gfx942,gfx950|sm_90")
    add("--suite", choices=list(RELEASES), default="", help="the release of Debian or Ubuntu")
    add("--python", choices=PYTHONS, default="")
    add("--base-python", default="", metavar="PATH", help="the interpreter in a Dockerfile's base")


def _name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]+([_-][a-z0-9]+)*", text) or text in ("all", "models", "tools"):
        raise argparse.ArgumentTypeError(
            f"{text!a} cannot name a stack; use lower-case letters, digits, _ and -, as in team_gpu"
        )
    return text


def _architectures(text: str) -> list[str]:
    try:
        return parse_architectures(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def run(arguments: argparse.Namespace) -> None:
    vendors = {*map(vendor_of, arguments.architectures), *filter(None, [arguments.vendor])}
    if len(vendors) > 1:
        arguments.usage_error("--architectures must list GPUs of one vendor, that of --vendor")
    if arguments.base_python[:1] not in ("", "/"):
        arguments.usage_error("--base-python must be an absolute path, such as /usr/bin/python3")
    crane, name = Path(arguments.crane or "crane").resolve(), arguments.name
    workspace = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", ".")).resolve()
    os.chdir(os.environ.get("BUILD_WORKING_DIRECTORY", "."))
    new_stack_file(workspace, name)
    with Store(settings := discover(os.environ)) as store:
        context = LockContext(settings, store, crane)
        draft, installs = _translate(arguments, workspace, context)
        complete_sources(draft, installs, None if arguments.offline else context)
    check(draft)
    add_stack(workspace, name, stack_text(draft))

    for line in note_lines(draft):
        print(line)
    repository = repository_name(workspace)
    bazel = "tools/bazel" if (workspace / "tools/bazel").exists() else "bazel"
    has_work = any(note.kind is Kind.TO_DO for note in draft.notes)
    print(f"Wrote images/{name}/stack.yaml, and added its target to images/BUILD.bazel.")
    print(
        'Work through "To do", which the stack also lists. Then run:' if has_work else "Next, run:"
    )
    print(f"  {bazel} run {repository}//tools:lock -- {name}")
    print(f"  {bazel} build //images:{name}")


def _translate(
    arguments: argparse.Namespace, workspace: Path, context: LockContext
) -> tuple[Draft, list[Install]]:
    def pull(reference: str, origin: str) -> System:
        if arguments.offline:
            raise UserError("--offline is set.", "leave it out, or name a file from `docker save`.")
        return System.pulled(reference, context, origin)

    given = arguments.vendor, arguments.architectures, arguments.suite, arguments.python
    choices = Choices(*given, arguments.base_python)
    name, path = arguments.source, Path(arguments.source).expanduser()
    if os.path.isfile(path / "Dockerfile"):
        name, path = os.path.normpath(Path(name, "Dockerfile")), path / "Dockerfile"
    is_image = os.path.isdir(path) or (os.path.isfile(path) and _is_archive(path))
    text = "" if is_image or not os.path.exists(path) else _text_of(path)
    if re.search(r"(?im)^\s*FROM\s+(?![=<>~!@])\S", text) or (
        text and "dockerfile" in path.name.lower()
    ):
        return from_dockerfile(_dockerfile(arguments, name, path, text, workspace), choices, pull)
    if arguments.build_arg or arguments.stage or arguments.context or arguments.base_python:
        raise UserError(
            f"{hidden(name)} is not a Dockerfile.",
            "correct the path, or leave out --build-arg, --target, --context and --base-python.",
        )
    if is_image:
        image = open_image(path, context.store)
        return from_image(System(name, image.config, image.files), workspace, choices)
    if os.path.exists(path):
        return from_freeze(text, name, workspace, choices)
    if not re.fullmatch(_REFERENCE, name):
        raise UserError(
            f"there is no file {hidden(name)}.",
            "correct the path. If you mean an image, give its tag too, as in NAME:latest.",
        )
    return from_image(pull(name, name), workspace, choices)


def _is_archive(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(4) == b"\x28\xb5\x2f\xfd" or tarfile.is_tarfile(path)  # That is zstd.


def _text_of(path: Path) -> str:
    content = path.read_bytes()
    return content.decode(json.detect_encoding(content), errors="replace")


def _dockerfile(
    arguments: argparse.Namespace, name: str, path: Path, text: str, workspace: Path
) -> Dockerfile:
    folder = (arguments.context or path.parent).expanduser().resolve()
    if not folder.is_dir():
        raise UserError(f"there is no folder {arguments.context}.", "correct --context.")
    values = {}
    for key, equals, value in (each.partition("=") for each in arguments.build_arg):
        if equals or key in os.environ:
            values[key] = value if equals else os.environ[key]
    return Dockerfile(name, text, Context.of(workspace, folder, path), values, arguments.stage)

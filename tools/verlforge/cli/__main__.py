"""verlforge builds and tests the GPU software stack of verl."""

from __future__ import annotations

import argparse
import importlib
import keyword
import logging
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from verlforge.core.disk_full import full_disk_explained
from verlforge.core.errors import run_main

_COMMANDS = {
    "audit": "check an image for missing libraries, wrong GPU code and broken imports",
    "disk": "show how much disk space verlforge uses, and free it",
    "doctor": "check that this machine can build images",
    "import": "write a first stack from a Dockerfile, an image or pip freeze",
    "lock": "resolve a stack's packages and write its lock",
    "mirror": "copy everything that stacks need into a folder, for builds with no network",
    "why": "say who requires a package, and what holds it at its version",
}
_TARGETS = {
    "run": "//images:NAME.run",
    "load": "//images:NAME.load",
    "push": "//images:NAME.push",
    "patch": "//third_party/PACKAGE:IMAGE.patch",
    "shell": "//third_party/PACKAGE:IMAGE.shell",
    "summary": "//ci:summary",
}
STANDALONE = ("audit", "doctor")
"""These commands need no workspace, so the command that pip installs has them."""
_VERBOSE_HELP = "log each subprocess, each URL and the settings in use"


def dispatch(
    description: str, modules: Mapping[str, str], words: Sequence[str], targets: Mapping[str, str]
) -> NoReturn:
    """Runs the command that `words` name, and exits. `modules` gives each command's module.

    The commands in `targets` need files that only their own Bazel targets pass in.
    """
    # The words are split here because argparse would drop a `--` that is meant for the command.
    end = next((n for n, word in enumerate(words, 1) if not word.startswith("-")), len(words))
    top = _top_parser(description, [name for name in modules if name not in targets])
    options = top.parse_args(words[:end])
    name = vars(options).pop("COMMAND")
    if name not in modules:
        top.error(f"there is no command '{name}'; --help lists the commands")
    if options.installed and name not in STANDALONE:
        top.error(
            f"`{name}` needs a Bazel workspace, such as a checkout of verlforge. There, run: "
            f"tools/bazel run {targets.get(name, f'//tools:{name}')}"
        )
    if name in targets and not (options.image or options.spec):
        top.error(f"`{name}` is reached through its target: tools/bazel run {targets[name]}")

    command = importlib.import_module(modules[name])
    label = options.target or f"//tools:{name}"
    usage = f"tools/bazel run {label} --" + f" {name}" * label.endswith("//tools:verlforge")
    usage = f"verlforge {name}" if options.installed else usage
    parser = argparse.ArgumentParser(prog=usage, description=command.__doc__)
    command.add_arguments(parser)
    try:
        parser.add_argument("-v", "--verbose", action="store_true", help=_VERBOSE_HELP)
    except argparse.ArgumentError:  # The command has a -v of its own.
        parser.add_argument("--verbose", action="store_true", help=_VERBOSE_HELP)
    parser.set_defaults(usage_error=parser.error)  # For checks that argparse cannot make.
    arguments = parser.parse_args(words[end:], options)
    if arguments.verbose:
        logging.basicConfig(format="%(name)s: %(message)s")
        for package in ("verlforge", "dev"):  # Other libraries may log credentials.
            logging.getLogger(package).setLevel(logging.INFO)
    run = full_disk_explained()(command.run)
    run_main(lambda: run(arguments), getattr(command, "ERROR_STATUS", 1))


def _top_parser(description: str, commands: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="verlforge",
        usage="%(prog)s [-v] COMMAND [ARGUMENT]...",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("COMMAND", help=f"one of {', '.join(commands)}; each has its own --help")
    parser.add_argument("-v", "--verbose", action="store_true", help=_VERBOSE_HELP)
    # Bazel writes the following options into each target's launcher.
    for option in ("--crane", "--image", "--materials", "--programs", "--spec"):
        parser.add_argument(option, type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--sources", default="default", help=argparse.SUPPRESS)
    parser.add_argument("--target", default="", help=argparse.SUPPRESS)
    # The command that pip installs passes this one.
    parser.add_argument("--installed", action="store_true", help=argparse.SUPPRESS)
    return parser


def main(options: Sequence[str] = ()) -> NoReturn:
    sys.dont_write_bytecode = False  # Many containers set this, and each start would compile anew.
    description = [
        f"{__doc__}\n\ncommands:",
        *(f"  {name:9}{purpose}" for name, purpose in _COMMANDS.items()),
        f"\nOnly {' and '.join(STANDALONE)} work without a Bazel workspace.",
        "\nThese commands are reached through their targets, with `tools/bazel run TARGET`:",
        *(f"  {name:9}{target}" for name, target in _TARGETS.items()),
    ]
    modules = {
        name: f"verlforge.cli.{name}" + "_" * keyword.iskeyword(name)
        for name in _COMMANDS | _TARGETS
    }
    dispatch("\n".join(description), modules, [*options, *sys.argv[1:]], _TARGETS)


if __name__ == "__main__":
    main()

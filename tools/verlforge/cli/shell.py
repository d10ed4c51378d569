"""Opens a shell, or runs a command, in a package's build root."""

import argparse
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from verlforge.core.action import read_spec
from verlforge.core.errors import UserError, report
from verlforge.core.host.settings import load_settings
from verlforge.core.process import leave_interrupts_to_children
from verlforge.native.build_root import BuildRoot
from verlforge.native.run_build import build_commands, build_environment, shim_installer
from verlforge.native.source import add_source
from verlforge.plan.native_specs import DebugSpec
from verlforge.sandbox.store import Store

_WELCOME = """\
This is the build root of {}, with the patched source.
`prepare && build` repeats the build, with no shards. Nothing that you change here is kept."""


def _function(name: str, commands: Sequence[str]) -> str:
    steps = "".join(f"eval {shlex.quote(command)} || return\n" for command in commands)
    return f"{name}() {{\n{steps}:\n}}\nexport -f {name}"


def open_spec(file: Path) -> DebugSpec:
    """Also moves to Bazel's execution root, from which the spec's paths start."""
    os.chdir(str(Path.cwd()).rpartition("/bazel-out/")[0] or ".")
    return read_spec(DebugSpec, file)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("command", nargs=argparse.REMAINDER, help="default: an interactive bash")


def run(arguments: argparse.Namespace) -> int:
    build, command = open_spec(arguments.spec).build, arguments.command
    with Store(load_settings()) as store:
        root = BuildRoot(store, build.root, build.source.origin)
        try:
            add_source(root, build.source)
        except UserError as error:  # The user may have come to debug this very failure.
            report(f"warning: the source is incomplete: {error.problem}")
        script = [
            shim_installer(root),
            _function("prepare", build.prepare),
            _function("build", build_commands(root, build)),
            'exec "$@"',
        ]
        if not command:
            print(_WELCOME.format(root.origin), flush=True)
        env = {"TERM": os.environ.get("TERM", "dumb"), **build_environment(build, "direct")}
        leave_interrupts_to_children()
        line = ["bash", "-c", "\n".join(script), "verlforge", *(command or ["bash"])]
        return root.sandbox(env).run(line, capture=False).status

"""Opens a shell, or runs a command, in a package's build root: SPEC_FILE [COMMAND]..."""

import os
import shlex
import sys
from collections.abc import Sequence

from verlforge.core.errors import UserError, run_main
from verlforge.core.host.settings import load_settings
from verlforge.core.process import leave_interrupts_to_children
from verlforge.native.build_root import BuildRoot
from verlforge.native.debug import open_spec
from verlforge.native.run_build import build_commands, build_environment, shim_installer
from verlforge.native.source import add_source
from verlforge.sandbox.store import Store

_WELCOME = """\
This is the build root of {}, with the patched source.
`prepare && build` repeats the build, with no shards. Nothing that you change here is kept."""


def _function(name: str, commands: Sequence[str]) -> str:
    steps = "".join(f"eval {shlex.quote(command)} || return\n" for command in commands)
    return f"{name}() {{\n{steps}:\n}}\nexport -f {name}"


def main() -> int:
    spec, command = open_spec(), sys.argv[2:]
    with Store(load_settings()) as store:
        root = BuildRoot(store, spec)
        try:
            add_source(root, spec)
        except UserError as error:  # That may be the failure to look into.
            print(f"warning: the source is not whole: {error.problem}", file=sys.stderr)
        script = [
            shim_installer(root),
            _function("prepare", spec["prepare"]),
            _function("build", build_commands(root, spec)),
            'exec "$@"',
        ]
        if not command:
            print(_WELCOME.format(root.origin), flush=True)
        env = {"TERM": os.environ.get("TERM", "dumb"), **build_environment(spec, "direct")}
        leave_interrupts_to_children()
        line = ["bash", "-c", "\n".join(script), "verlforge", *(command or ["bash"])]
        return root.sandbox(env).run(line, capture=False).status


if __name__ == "__main__":
    run_main(main)

"""Runs a command in a sandbox with faked owners, and keeps its files for reading."""

import contextlib
import dataclasses
import json
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from verlforge.core import process
from verlforge.core.errors import UserError
from verlforge.oci.steps import ptrace
from verlforge.oci.steps.fake_owners import CALLS, FakeOwners
from verlforge.oci.steps.ownership import Ownership
from verlforge.sandbox.sandbox import Sandbox


@contextlib.contextmanager
def traced_run(
    sandbox: Sandbox, command: Sequence[str], ownership: Ownership
) -> Iterator[tuple[process.Result, Path]]:
    """Yields how the command ended, and the root folder as the command left it."""
    (started, starts), (waits, release) = os.pipe(), os.pipe()
    options = ["--info-fd", str(starts), "--block-fd", str(waits)]
    sandbox = dataclasses.replace(sandbox, ignore_modes=True)
    failures: list[Exception] = []
    with contextlib.ExitStack() as stack:
        owners = stack.enter_context(contextlib.closing(FakeOwners(ownership)))

        def trace() -> None:
            try:
                _trace(started, release, owners)
            except Exception as error:
                failures.append(error)

        (tracer := threading.Thread(target=trace, daemon=True)).start()
        try:
            seccomp = ptrace.stopping_filter(CALLS)
            result = stack.enter_context(
                sandbox.finished(command, seccomp, options, pass_fds=[starts, waits])
            )
        finally:
            os.close(starts)
            tracer.join()
            for descriptor in (started, waits, release):
                os.close(descriptor)
        if failures:
            raise failures[0]
        yield result, owners.root


def _trace(started: int, release: int, owners: FakeOwners) -> None:
    """bubblewrap names the sandbox's first process, and holds it back until it is released."""
    report = b""
    while not report.rstrip().endswith(b"}"):
        if not (more := os.read(started, 4096)):
            return
        report += more
    pid = json.loads(report)["child-pid"]
    try:
        ptrace.attach(pid)
    except OSError as error:
        os.kill(pid, signal.SIGKILL)
        raise UserError(
            f"`run` needs ptrace to record who owns each file, and it failed: {error.strerror}.",
            "build on a machine or in a container that allows ptrace, and not under a debugger. "
            "kernel.yama.ptrace_scope must be below 3.",
        ) from error
    os.write(release, b"\n")
    ptrace.follow(owners.on_call)

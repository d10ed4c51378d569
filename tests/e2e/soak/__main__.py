"""Injects the planned faults in a seeded order, and prints a line of JSON for each.

Its arguments are the folder of a small file system, another folder, the seed and a filter.
"""

import json
import random
import re
import signal
import sys
import time
from pathlib import Path

from e2e.soak.faults import PLAN, finish
from e2e.soak.rig import Rig

# Bazel reports what happens to itself and to its workers in its own words.
CLEAR = re.compile(
    r"\nFix: |No space left on device|Server terminated abruptly|\(Killed\)"
    r"|Worker process (quit|did not)|spawn helper: pid: \d+, signal: 9"
)
ATTEMPTS = 12


def problem_with_result(rig, stage):
    if stage == "lock":
        return "" if rig.lock_file.read_bytes() == rig.lock else "the lock differs"
    found = rig.pushed_digest() if stage == "push" else rig.built_digest(rig.space)
    return "" if found == rig.digest else f"the digest is {found}"


def judge(rig, stage, ended):
    """Returns the outcome, and what was wrong with it."""
    status, output = max(ended, key=lambda each: abs(each[0]))
    if "Traceback" in output:
        return "error", f"a traceback: {output}"
    if status == 0:
        return "right", problem_with_result(rig, stage)
    if status != -signal.SIGKILL and not CLEAR.search(output):
        return "error", f"an unclear error: {output}"
    fixes = re.findall(r"(?m)^Fix: .*", output)
    if "No space left on device" in output and not all("tools:disk" in fix for fix in fixes):
        return "error", f"a fix that does not free the disk: {output}"
    # A run that fails must leave the old lock, and either no tag or a whole image.
    has_result = stage == "lock" or (stage == "push" and rig.pushed_digest())
    outcome = "killed" if status == -signal.SIGKILL else "error"
    return outcome, problem_with_result(rig, stage) if has_result else ""


def inject(rig, stage, fault, dice):
    for _ in range(ATTEMPTS):
        rig.prepare(stage)
        with rig.index.restored():
            ended = fault(rig, stage, dice)
        rig.proxy.calm_down()
        if ended:
            break
    else:
        return {"outcome": "missed", "problem": "the fault never came in time"}
    outcome, problem = judge(rig, stage, ended)
    status, output = finish(rig.start(stage))
    if late := f"it failed: {output}" if status else problem_with_result(rig, stage):
        problem += f" In the next run, {late}"
    return {"outcome": outcome, "problem": problem, "said": ended[0][1][-600:]}


def main(disk, elsewhere, seed, only):
    rounds = [
        (stage, fault, number)
        for stage, faults in PLAN.items()
        for fault, count in faults.items()
        for number in range(count)
        if re.search(only, f"{stage} {fault.__name__} {number}")
    ]
    random.Random(seed).shuffle(rounds)
    with Rig(Path(disk), Path(elsewhere)) as rig:
        rig.set_up()
        for stage, fault, number in rounds:
            start, name = time.monotonic(), f"{stage} {fault.__name__} {number}"
            result = inject(rig, stage, fault, random.Random(f"{seed} {name}"))
            seconds = round(time.monotonic() - start, 1)
            print(json.dumps({"round": name, "seconds": seconds, **result}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The faults. Each runs a stage, and returns how its runs ended, or nothing if it came late."""

import contextlib
import os
import shutil
import signal
import time
from pathlib import Path

from e2e.soak.rig import WHEEL
from support.faulty_registry import Fault


def finish(process):
    output, _ = process.communicate(timeout=600)
    return process.returncode, output


def kill(rig, stage, dice):
    """Kills the command, or in a build one of Bazel's actions or any process below them."""
    if stage == "push":
        process, due = rig.start(stage), len(rig.proxy.seen) + dice.randint(1, 14)
        rig.proxy.on_request = lambda _: len(rig.proxy.seen) >= due and _kill(-process.pid)
    else:
        process = rig.start(stage)
        if stage == "lock":
            time.sleep(dice.uniform(0, rig.seconds[stage]))
            _kill(-process.pid)
        elif not any(map(_kill, _running_actions(rig, stage, process, dice)[:1])):
            finish(process)
            return []
    ended = finish(process)
    return [ended] if stage in ("download", "build") or ended[0] == -signal.SIGKILL else []


def _running_actions(rig, stage, process, dice):
    """Waits for a random time, and then until a process below Bazel runs or the build ends."""
    time.sleep(dice.uniform(0, rig.seconds[stage]) * dice.random())
    while process.poll() is None:
        if running := [pid for pid in _descendants(rig.space.server_pid()) if _is_running(pid)]:
            return dice.sample(running, len(running))
        time.sleep(0.005)
    return []


def kill_bazel(rig, stage, dice):
    process = rig.start(stage)
    is_in_time = bool(_running_actions(rig, stage, process, dice))
    for pid in [server := rig.space.server_pid(), *_descendants(server)] * is_in_time:
        _kill(pid)
    return [finish(process)] * is_in_time


def _kill(pid):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
        return True
    return False


def _status(pid):
    with contextlib.suppress(OSError):
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[:2]
        return state, int(parent)
    return "", 0


def _is_running(pid):
    return _status(pid)[0] == "R"


def _descendants(top):
    parents = {int(pid): _status(pid)[1] for pid in os.listdir("/proc") if pid.isdigit()}
    found = [top]
    for parent in found:
        found += [pid for pid in parents if parents[pid] == parent]
    return found[1:]


def full_disk(rig, stage, dice):
    most = {"lock": 300_000, "push": 1, "download": 20_000_000, "build": 20_000_000}[stage]
    with (ballast := rig.disk / "ballast").open("wb") as file:
        os.posix_fallocate(
            file.fileno(), 0, shutil.disk_usage(rig.disk).free - dice.randrange(most)
        )
    try:
        return [finish(rig.start(stage))]
    finally:
        ballast.unlink()


def bad_transfer(rig, stage, dice):
    """A connection is cut, a body is damaged or a server fails, once or every time."""
    if stage == "push":
        kind = dice.choice(["drop", "cut", "mute", "corrupt", 400, 500, (429, {"Retry-After": 1})])
        pattern = (
            "^PATCH"
            if kind in ("cut", "corrupt")
            else dice.choice(["^(PATCH|PUT)", "^(HEAD|POST)"])
        )
        rig.proxy.faults.append(fault := Fault(pattern, kind, skip=dice.randint(0, 2)))
        return [finish(rig.start(stage))] * (fault.times == 0)
    before = len(rig.index.requests)
    kind = dice.choice(["cut", "short", "damaged", 404, 503, "wrong for good"])
    if kind == "wrong for good" and stage != "lock":
        rig.index.files[WHEEL] = _flipped(rig.index.files[WHEEL], dice)
    else:
        rig.index.faults += [None] * dice.randint(0, 2 if stage == "lock" else 1)
        rig.index.faults += ["damaged" if kind == "wrong for good" else kind]
    ended = finish(rig.start(stage))
    return [ended] * (len(rig.index.requests) > before and not rig.index.faults)


def damaged_cache(rig, stage, dice):
    """One file of a cache that the stage reads is changed, cut short, emptied or removed."""
    if stage in ("download", "build") and dice.random() < 0.6:
        rig.fill_action_cache()
        folder = rig.actions / dice.choice(["ac", "cas"])
    elif stage == "push":
        finish(rig.start(stage))
        rig.pushes += 1
        folder = rig.cache / "pushed"
    else:
        others = {"lock": ["roots", "repodata"], "build": ["roots"], "download": ["bytecode"]}
        folder = rig.cache / dice.choice(others[stage])
    files = sorted(Path(top, name) for top, _, names in os.walk(folder) for name in names)
    file = dice.choice([each for each in files if not each.is_symlink() and each.stat().st_size])
    content = file.read_bytes()
    damaged = dice.choice([_flipped(content, dice), content[: len(content) // 2], b"", None])
    if damaged is None:
        file.unlink()
    else:
        file.chmod(file.stat().st_mode | 0o200)
        file.write_bytes(damaged)
    return [finish(rig.start(stage))]


def _flipped(content, dice):
    at = dice.randrange(len(content))
    return content[:at] + bytes([content[at] ^ 0x10]) + content[at + 1 :]


def two_at_once(rig, stage, dice):
    """For a build, two Bazel servers share the workspace and all caches."""
    rig.prepare(stage, rig.space, rig.twin)
    first = rig.start(stage)
    time.sleep(dice.uniform(0, rig.seconds[stage] / 2))
    second = rig.start(stage, rig.twin)
    ended = [finish(first), finish(second)]
    assert [status for status, _ in ended] == [0, 0], ended
    assert rig.built_digest(rig.twin) == rig.digest
    return ended


PLAN = {
    "lock": {kill: 6, full_disk: 4, bad_transfer: 8, damaged_cache: 4, two_at_once: 2},
    "download": {
        kill: 10,
        kill_bazel: 1,
        full_disk: 6,
        bad_transfer: 25,
        damaged_cache: 14,
        two_at_once: 4,
    },
    "build": {kill: 16, kill_bazel: 1, full_disk: 6, damaged_cache: 14, two_at_once: 3},
    "push": {kill: 25, full_disk: 2, bad_transfer: 45, damaged_cache: 4, two_at_once: 10},
}
"""How often each fault is injected into each stage."""

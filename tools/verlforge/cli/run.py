"""Runs a command in the image, with no daemon. Changes outside volumes last only for the run."""

import argparse
import os
import re
from pathlib import Path

from verlforge.core.errors import UserError
from verlforge.core.host.settings import load_settings, revealed
from verlforge.core.process import leave_interrupts_to_children
from verlforge.oci.built import BuiltImage
from verlforge.sandbox.gpus import find_gpus
from verlforge.sandbox.sandbox import Mount, Sandbox
from verlforge.sandbox.store import Store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-v", "--volume", action="append", default=[], metavar="HOST:IMAGE[:ro]")
    add("-e", "--env", action="append", default=[], metavar="NAME[=VALUE]")
    add("-w", "--workdir", help="default: the image's own")
    add("-u", "--user", type=_user, default=(0, 0), metavar="UID[:GID]")
    add("--network", choices=("host", "none"), default="host")
    add("--read-only", action="store_true", help="allow writes only to /tmp and to volumes")
    add("--shm-size", type=_size, default=0, metavar="SIZE", help="of /dev/shm, such as 8g")
    add("--gpus", action="store_true", help="pass in the GPUs and their driver")
    add("program", metavar="COMMAND", nargs=argparse.REMAINDER, help="default: the image's own")


def _user(text: str) -> tuple[int, int]:
    uid, _, gid = text.partition(":")
    if not (uid + gid).isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a number such as 1000 or 1000:1000")
    return int(uid), int(gid or uid)


def _size(text: str) -> int:
    if not (match := re.fullmatch(r"([1-9]\d{0,9})([kmg]?)b?", text.lower())):
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 64m or 8g")
    return int(match[1]) << {"": 0, "k": 10, "m": 20, "g": 30}[match[2]]


def _volume(text: str) -> Mount:
    source, target, mode, *extra = [*text.split(":"), "rw", "rw"][: max(3, text.count(":") + 1)]
    if extra or mode not in ("ro", "rw") or not target.startswith("/"):
        raise UserError(f"--volume {text} is malformed.", "write HOST_PATH:/IMAGE_PATH[:ro].")
    # `bazel run` changes the working directory, and keeps the user's in this variable.
    path = Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."), os.path.expanduser(source))
    if not path.exists():
        raise UserError(
            f"--volume {text}: {path} does not exist.", "create it, or name another path."
        )
    return Mount(path, target, writable=mode == "rw")


def _environment(image: BuiltImage, uid: int, assignments: list[str]) -> dict[str, str]:
    env = {"HOME": "/tmp" if uid else "/root", **image.env()}
    own = revealed(os.environ)
    for assignment in ["TERM", *assignments]:
        name, given, value = assignment.partition("=")
        if given or name in own:
            env[name] = value if given else own[name]
    return env


def run(arguments: argparse.Namespace) -> int:
    image = BuiltImage.load(arguments.image)
    command = arguments.program[1:] if arguments.program[:1] == ["--"] else arguments.program
    uid, gid = arguments.user
    env = _environment(image, uid, arguments.env)
    mounts = list(map(_volume, arguments.volume))
    if arguments.gpus:
        vendor = image.settings()["Labels"]["verlforge.vendor"]
        if not (gpus := find_gpus(vendor)).models:
            raise UserError(
                f"this machine has no GPU for the image's vendor, {vendor}.",
                "check that nvidia-smi or rocm-smi lists a GPU, or leave out --gpus.",
            )
        gpus.check_devices()
        given = {assignment.partition("=")[0] for assignment in arguments.env}
        own = {name: value for name, value in os.environ.items() if name not in given}
        env, mounts = gpus.environment(env, own), [*gpus.mounts, *mounts]
    with Store(load_settings()) as store:
        sandbox = Sandbox(
            image.trees(store),
            env=env,
            mounts=[Mount(store.scratch(), "/tmp", writable=True), *mounts],
            workdir=arguments.workdir or image.settings()["WorkingDir"],
            uid=uid,
            gid=gid,
            network=arguments.network == "host",
            read_only=arguments.read_only,
            ignore_chown=True,
            scratch=store.scratch(),
            shm_bytes=arguments.shm_size,
        )
        leave_interrupts_to_children()
        return sandbox.run(
            command or image.settings()["Cmd"] or ["/bin/bash"], capture=False
        ).status

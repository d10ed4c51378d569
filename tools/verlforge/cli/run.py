"""Runs a command in the image, with no daemon. Changes outside volumes last only for the run."""

import argparse
import os
import re
from collections.abc import Sequence
from pathlib import Path

from verlforge.core.errors import UserError
from verlforge.core.host.settings import load_settings, revealed
from verlforge.core.process import leave_interrupts_to_children
from verlforge.oci.accounts import Account, Accounts
from verlforge.oci.built import BuiltImage
from verlforge.sandbox.gpus import Gpus, find_gpus
from verlforge.sandbox.sandbox import Mount, Sandbox
from verlforge.sandbox.store import Store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-v", "--volume", action="append", default=[], metavar="HOST:IMAGE[:ro]")
    add("-e", "--env", action="append", default=[], metavar="NAME[=VALUE]")
    add("-w", "--workdir", help="default: the image's own")
    add("-u", "--user", type=_user, metavar="USER[:GROUP]", help="default: the stack's, or root")
    add("--entrypoint", metavar="PROGRAM", help="in place of the stack's; '' runs none")
    add("--network", choices=("host", "none"), default="host")
    add("--read-only", action="store_true", help="allow writes only to /tmp and to volumes")
    add("--shm-size", type=_size, default=0, metavar="SIZE", help="of /dev/shm, such as 8g")
    add("--gpus", action="store_true", help="pass in the GPUs and their driver")
    add("program", metavar="COMMAND", nargs=argparse.REMAINDER, help="default: the image's own")


def _user(text: str) -> str:
    if not re.fullmatch(r"[^:\s]+(:[^:\s]+)?", text := text.removesuffix(":")):
        raise argparse.ArgumentTypeError(f"'{text}' is not a user such as app, 1000 or 1000:1000")
    return text


def _account(image: BuiltImage, given: str | None, trees: Sequence[Path]) -> Account:
    if given and (numbers := re.fullmatch(r"(\d+)(?::(\d+))?", given)):
        uid = int(numbers[1])
        return Account(uid, int(numbers[2] or uid), "/tmp" if uid else "/root")
    if not (user := given or image.user):
        return Account(0, 0, "/root")
    fix = "name a user of its /etc/passwd, or give numbers such as 1000:1000."
    account = Accounts(trees).require(user, f"--user {user}", fix)
    return account._replace(home="/tmp") if account.home == "/" else account


def _command(image: BuiltImage, entrypoint: str | None, words: list[str]) -> list[str]:
    """As in Docker, another entry point also drops the image's command."""
    words = words[1:] if words[:1] == ["--"] else words
    if entrypoint is None:
        return [*image.entrypoint, *(words or image.settings()["Cmd"])] or ["/bin/bash"]
    return [*filter(None, [entrypoint]), *words] or ["/bin/bash"]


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


def _environment(image: BuiltImage, home: str, assignments: list[str]) -> dict[str, str]:
    env = {"HOME": home, **image.env()}
    own = revealed(os.environ)
    for assignment in ["TERM", *assignments]:
        name, given, value = assignment.partition("=")
        if given or name in own:
            env[name] = value if given else own[name]
    return env


def _gpus(image: BuiltImage) -> Gpus:
    vendor = image.settings()["Labels"]["verlforge.vendor"]
    if not (gpus := find_gpus(vendor)).models:
        raise UserError(
            f"this machine has no GPU for the image's vendor, {vendor}.",
            "check that nvidia-smi or rocm-smi lists a GPU, or leave out --gpus.",
        )
    gpus.check_devices()
    return gpus


def run(arguments: argparse.Namespace) -> int:
    image = BuiltImage.load(arguments.image)
    mounts = list(map(_volume, arguments.volume))
    with Store(load_settings(), folders_only=True) as store:
        gpus = _gpus(image) if arguments.gpus else None
        account = _account(image, arguments.user, trees := image.trees(store))
        env = _environment(image, account.home, arguments.env)
        if gpus:
            given = {assignment.partition("=")[0] for assignment in arguments.env}
            own = {name: value for name, value in os.environ.items() if name not in given}
            env, mounts = gpus.environment(env, own), [*gpus.mounts, *mounts]
        sandbox = Sandbox(
            trees,
            env=env,
            mounts=[Mount(store.scratch(), "/tmp", writable=True), *mounts],
            workdir=arguments.workdir or image.settings()["WorkingDir"],
            uid=account.uid,
            gid=account.gid,
            network=arguments.network == "host",
            read_only=arguments.read_only,
            ignore_chown=True,
            scratch=store.scratch(),
            shm_bytes=arguments.shm_size,
        )
        leave_interrupts_to_children()
        command = _command(image, arguments.entrypoint, arguments.program)
        return sandbox.run(command, capture=False).status

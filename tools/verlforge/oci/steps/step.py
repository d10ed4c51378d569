"""Runs one command of a stack's `run` in the layers below it."""

import json
import re
from collections.abc import Iterator

from verlforge.core import process
from verlforge.core.host.settings import load_settings
from verlforge.oci.accounts import Accounts
from verlforge.oci.layer.image_tree import RUN, ImageTree
from verlforge.oci.layer.listing import AWAITED_IDS
from verlforge.oci.layer.writer import writing_layer
from verlforge.oci.steps.changes import Changes
from verlforge.oci.steps.ownership import Ownership
from verlforge.oci.steps.traced import traced_run
from verlforge.plan.image_specs import StepSpec
from verlforge.sandbox.base_image import environment_of
from verlforge.sandbox.sandbox import FIXED_ENVIRONMENT, Sandbox
from verlforge.sandbox.store import Store
from verlforge.sandbox.trees import layer_trees

_REPRODUCIBLE = {
    name: FIXED_ENVIRONMENT[name] for name in ("PYTHONHASHSEED", "SOURCE_DATE_EPOCH", "TZ")
}
# Its arguments are the step's folder, the image's folder and the command.
_SCRIPT = """exec 2>&1
enter() { [ -d "$1" ] || PATH=/usr/bin:/bin:$PATH mkdir -p "$1" && cd "$1"; }
enter "$1" && _final_workdir=$2 && shift 2 || exit
(exec "$@") || exit
enter "$_final_workdir"
"""
_FIXES = {
    "Temporary failure (in name resolution|resolving)|Could not resolve|Network is unreachable"
    "|Name or service not known|unable to resolve host|Failed to establish a new connection"
    "|Couldn't connect to server|Failed to connect to|Could not connect to"
    "|Unable to locate package|EAI_AGAIN|NameResolutionError": (
        "`run` has no network. List packages under `debs`, `conda` or `wheels`, and bring other "
        "files in with `copy`."
    ),
    r"cannot set (user id|group id|groups)|set(res)?[ug]id|setgroups|failed switching to": (
        "a step cannot change its user. Give it one, as in `- {command: ..., user: app}`."
    ),
    r"(useradd|groupadd|usermod): (command )?not found": "add `passwd` to `debs`.",
    r"(adduser|addgroup): (command )?not found": "add `adduser` to `debs`.",
    r"mkdir: .*File exists": (
        "write `mkdir -p`, since `files`, `copy` and the step's `workdir` come before the command."
    ),
    "No space left on device": "a step's changes are kept in memory, so split it into several.",
}


def run_step(spec: StepSpec) -> None:
    tree = ImageTree(spec.listings)
    inherited = json.loads(spec.base_config.read_bytes()) if spec.base_config else {}
    workdir = spec.workdir or (inherited.get("config") or {}).get("WorkingDir") or "/"
    for folder in (workdir, spec.final_workdir):
        tree.require_no_file(tree.resolve(folder, "workdir"), "workdir")
    with Store(load_settings()) as store:
        trees = layer_trees(store, spec.layers)
        before = Accounts(trees)
        fix = "create it in an earlier step, as in `useradd -m NAME`, or give a number."
        user = before.require(spec.user or "0", "the step's `user`", fix)
        env = {"HOME": user.home, **_REPRODUCIBLE}
        env |= (environment_of(spec.base_config) if spec.base_config else {}) | spec.env
        sandbox = Sandbox(
            trees, env, uid=user.uid, gid=user.gid, scratch=store.scratch(), private_tmp=False
        )
        ownership = Ownership(tree, user.uid, user.gid)
        command = ["/bin/sh", "-c", _SCRIPT, "run", workdir, spec.final_workdir, *spec.command]
        with traced_run(sandbox, command, ownership) as (result, root):
            _check(result, spec)
            after = Accounts([root])
            homes = _new_homes(before, after, tree, workdir, result.stdout)
            handed_over = [*_give_awaited(spec, after, tree, ownership)]
            for path, (uid, gid) in homes:
                if (inode := ownership.at(path)).uid == 0:
                    inode.uid, inode.gid = uid, gid
                    handed_over.append(path)
            with writing_layer(spec.name, spec.outputs) as layer:
                layer.add(Changes(root, tree, ownership).entries(trees, handed_over), RUN)


def _check(result: process.Result, spec: StepSpec) -> None:
    is_shell = spec.command[:2] == ["/bin/sh", "-c"]
    shown = " ".join(spec.command[2 * is_shell :]).strip().partition("\n")[0]
    fixes = (fix for cause, fix in _FIXES.items() if re.search(cause, result.stdout))
    usual = "correct the command. To try it by hand, take the step out and use the image's `.run`."
    result.check(f"the step `{shown}` failed", next(fixes, usual))


def _give_awaited(
    spec: StepSpec, accounts: Accounts, tree: ImageTree, ownership: Ownership
) -> Iterator[str]:
    """Hands copied files to their `owner` once the step has created that user."""
    owners = zip(AWAITED_IDS, map(accounts.owner, spec.named_owners), strict=False)
    if not (known := {placeholder: owner for placeholder, owner in owners if owner}):
        return
    for listed in tree:
        if listed.uid in known or listed.gid in known:
            ownership.load(listed.path)
    for path, inode in ownership.seen():
        if inode.uid in known or inode.gid in known:
            inode.uid = known[inode.uid][0] if inode.uid in known else inode.uid
            inode.gid = known[inode.gid][1] if inode.gid in known else inode.gid
            yield path


def _new_homes(
    before: Accounts, after: Accounts, tree: ImageTree, workdir: str, output: str
) -> Iterator[tuple[str, tuple[int, int]]]:
    """`useradd -m` leaves a home alone if `workdir` or `copy` has already made it."""
    for name in sorted(after.users.keys() - before.users.keys()):
        user = after.users[name]
        home = user.home.strip("/")
        is_for_workdir = not tree.get(home) and f"{workdir}/".startswith(f"/{home}/")
        was_wanted = home.startswith("home/") or re.search("home dir.* already exists", output)
        if was_wanted and (tree.is_own_folder(home) or is_for_workdir):
            yield home, (user.uid, user.gid)

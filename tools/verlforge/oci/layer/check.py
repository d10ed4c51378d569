"""Checks what only all of an image's layers together can show."""

import json
from collections.abc import Sequence
from pathlib import Path

from verlforge.archive.entry import Kind
from verlforge.core.errors import UserError
from verlforge.core.host.settings import load_settings
from verlforge.oci.accounts import Accounts
from verlforge.oci.layer.image_tree import ImageTree
from verlforge.oci.layer.listing import AWAITED_IDS, read_folders_and_links
from verlforge.oci.layer.owners import check_owners
from verlforge.plan.image_specs import CheckSpec, NamedUsers
from verlforge.sandbox.store import Store
from verlforge.sandbox.trees import layer_trees


def check_layers(spec: CheckSpec) -> None:
    _check_prune_rules(spec)
    listings, upper = spec.listings, [*spec.listings.python, spec.top]
    # dpkg's layer is left out, because it is meant to change the files of packages.
    check_owners([*listings.system, *upper], spec.stack_file)
    _check_links_survive(listings.base, listings.system, spec.stack_file)
    _check_links_survive([*listings.base, *listings.dpkg], upper, spec.stack_file)
    if spec.users:
        _check_users_exist(spec.users)
    spec.output.write_bytes(b"")


def _check_users_exist(users: NamedUsers) -> None:
    fix = "create it under `run`, as in `useradd -m NAME`, or give numbers such as 1000:1000."
    awaited = {number for each in ImageTree(users.listings) for number in (each.uid, each.gid)}
    for number, (owner, where) in zip(AWAITED_IDS, users.owners, strict=False):
        if number in awaited:
            raise UserError(f"{where}: the image has no user or group for the owner {owner}.", fix)
    if users.user:
        with Store(load_settings()) as store:
            Accounts(layer_trees(store, users.layers)).require(users.user, users.where, fix)


def _check_prune_rules(spec: CheckSpec) -> None:
    used = {text for path in spec.used_patterns for text in json.loads(path.read_text())}
    if unused := sorted(set(spec.prune_patterns) - used):
        raise UserError(
            f"{spec.stack_file}: prune: no file of its package matches {', '.join(unused)}.",
            "correct the pattern, or remove it if the package no longer has those files.",
        )


def _check_links_survive(below: Sequence[Path], above: Sequence[Path], stack_file: str) -> None:
    """A layer does not follow a link of a lower layer. Its folder replaces that link."""
    links = {e.path: e for f in below for e in read_folders_and_links(f) if e.kind == "symlink"}
    if not links:
        return
    for listed in (listed for listing in above for listed in read_folders_and_links(listing)):
        if listed.kind == Kind.FOLDER.value and (link := links.get(listed.path)):
            raise UserError(
                f"{listed.owner} has files under /{link.path}, which {link.owner} made a link to "
                f"{link.content}. The folder would replace the link and hide the files behind it.",
                f"in {stack_file}, use the path that the link leads to, or list the "
                "package's files there under `prune`.",
            )

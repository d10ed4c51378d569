"""Makes an image's last layer, and checks what only all layers together can show."""

import json
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from verlforge.archive.entry import Entry, Kind, file_entry
from verlforge.core.action import Spec
from verlforge.core.errors import UserError
from verlforge.oci.layer.listing import check_owners, read_folders_and_links, read_listing
from verlforge.oci.layer.writer import writing_layer

_RESTORED_MODES = (0o1777, 0o700)


def pack_top(spec: Spec) -> None:
    _check_prune_rules(spec)
    base, system, dpkg, python = (
        [Path(path) for path in spec["listings"][part]]
        for part in ("base", "system", "dpkg", "python")
    )
    with writing_layer(spec["name"], spec["outputs"]) as layer:
        layer.add(_folders([*base, *system, *dpkg, *python], spec["workdir"]), "the stack")
        layer.add(_own_entries(spec), "the stack")
    upper = [*python, Path(spec["outputs"]["listing"])]
    # dpkg's layer is left out: it is meant to change what packages brought.
    check_owners(map(read_listing, [*system, *upper]), spec["stack_file"])
    _check_links_survive(base, system, spec)
    _check_links_survive([*base, *dpkg], upper, spec)


def _check_links_survive(below: Sequence[Path], listings: Sequence[Path], spec: Spec) -> None:
    """In a layer, a path through a link does not follow it: its folder takes the link's place."""
    links = {e.path: e for f in below for e in read_folders_and_links(f) if e.kind == "symlink"}
    for listed in (listed for listing in listings for listed in read_folders_and_links(listing)):
        if listed.kind == Kind.FOLDER.value and (link := links.get(listed.path)):
            raise UserError(
                f"{listed.owner} has files under /{link.path}, which {link.owner} made a link to "
                f"{link.content}. The folder would hide all that the link leads to.",
                f"in {spec['stack_file']}, use the path that the link leads to, or list the "
                "package's files there under `prune`.",
            )


def _own_entries(spec: Spec) -> Iterator[Entry]:
    # Debian's /etc/profile resets PATH in login shells.
    profile = f"export PATH={shlex.quote(spec['search_path'])}\n"
    for path, text in {"/etc/profile.d/image-path.sh": profile, **spec["files"]}.items():
        yield file_entry(path[1:], text.encode(), 0o755 if text.startswith("#!") else 0o644)
    for path, target in spec["links"].items():
        yield Entry(path[1:], Kind.SYMLINK, 0o777, target=target)


def _folders(listings: Sequence[Path], workdir: str) -> Iterator[Entry]:
    """The working directory, and the folders that are open to all or private.

    Any layer that merely has a file under /tmp or /root resets that folder's mode.
    """
    modes = {workdir[1:]: 0o755} if workdir != "/" else {}
    for listing in listings:
        for listed in read_folders_and_links(listing):
            if listed.kind != Kind.FOLDER.value and listed.path != workdir[1:]:
                modes.pop(listed.path, None)  # A deb's script may have put a link in its place.
            elif listed.mode in _RESTORED_MODES:
                modes[listed.path] = listed.mode
    return (Entry(path, Kind.FOLDER, mode) for path, mode in sorted(modes.items()))


def _check_prune_rules(spec: Spec) -> None:
    used = {text for path in spec["used_patterns"] for text in json.loads(Path(path).read_text())}
    if unused := sorted(set(spec["prune_patterns"]) - used):
        raise UserError(
            f"{spec['stack_file']}: prune: no file of its package matches {', '.join(unused)}.",
            "correct the pattern, or remove it if the package no longer has those files.",
        )

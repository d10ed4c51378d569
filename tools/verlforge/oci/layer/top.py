"""Makes the layer above the packages. It has `files` and `links`, and restores folders' modes."""

import dataclasses
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from verlforge.archive.entry import Entry, Kind, file_entry
from verlforge.core.errors import UserError
from verlforge.oci.layer.image_tree import STACK, ImageTree
from verlforge.oci.layer.listing import Listed, read_folders_and_links, read_named
from verlforge.oci.layer.writer import writing_layer
from verlforge.plan.image_specs import Listings, TopSpec

_RESTORED_MODES = (0o1777, 0o700)


def pack_top(spec: TopSpec) -> None:
    listings = spec.listings
    entries = list(_own_entries(spec))
    paths = [spec.workdir, *(path for entry in entries for path in (entry.path, entry.target))]
    tree = _tree_around(paths, [*listings.base, *listings.system, *listings.dpkg, *listings.python])
    own = _placed(entries, tree, spec)
    workdir = tree.resolve(spec.workdir, where := spec.positions.get("workdir", "workdir"))
    tree.require_no_file(workdir, where)
    with writing_layer(spec.name, spec.outputs) as layer:
        layer.add([*_folders(listings, workdir, own), *own], STACK)


def _tree_around(paths: Sequence[str], listings: Sequence[Path]) -> ImageTree:
    """Reads only what lies on the way to these paths, or to where the links on that way lead."""
    names: set[str] = set()
    tree = ImageTree()
    while new := {name for path in paths for name in path.split("/")} - names:
        names |= new
        tree = ImageTree()
        for listed in (listed for listing in listings for listed in read_named(listing, names)):
            tree.add(listed)
        links = (listed for listed in tree if listed.kind == Kind.SYMLINK.value)
        paths = [link.content for link in links if names.issuperset(link.path.split("/"))]
    return tree


def _placed(entries: Sequence[Entry], tree: ImageTree, spec: TopSpec) -> list[Entry]:
    """Follows the links above each path, as COPY does. They include the stack's own."""
    placed: dict[str, Entry] = {}
    setters: dict[str, str] = {}
    for entry in sorted(entries, key=lambda e: (e.kind is not Kind.SYMLINK, e.path.count("/"))):
        where = spec.positions.get(f"/{entry.path}", f"/{entry.path}")
        path = tree.resolve(entry.path, where, follow_last=False)
        if first := setters.get(path):
            raise UserError(f"{where}: /{path} is also set by {first}.", "keep one of the two.")
        if entry.kind is Kind.FILE and tree.is_folder(path):
            raise UserError(f"{where}: /{path} is a folder of the image.", "add the file's name.")
        placed[entry.path], setters[path] = dataclasses.replace(entry, path=path), where
        for folder in map(str, reversed(PurePosixPath(path).parents[:-1])):
            tree.add(Listed(folder, Kind.FOLDER.value, 0o755, 0, "", STACK))
        tree.add(Listed.of(placed[entry.path], entry.target, STACK))
    return [placed[entry.path] for entry in entries]


def _own_entries(spec: TopSpec) -> Iterator[Entry]:
    # Debian's /etc/profile resets PATH in login shells.
    profile = f"export PATH={shlex.quote(spec.search_path)}\n"
    for path, text in {"/etc/profile.d/image-path.sh": profile, **spec.files}.items():
        yield file_entry(path[1:], text.encode(), 0o755 if text.startswith("#!") else 0o644)
    for path, target in spec.links.items():
        yield Entry(path[1:], Kind.SYMLINK, 0o777, target=target)


def _folders(listings: Listings, workdir: str, own: Sequence[Entry]) -> Iterator[Entry]:
    """Gives the working directory, and the folders whose mode or owner must be restored.

    A layer that holds a file also holds the folders above it, as root's and with mode 0755. That
    would reset the base image's folders, and those of packages, such as /tmp and /root.
    """
    modes = {workdir: 0o755} if workdir else {}
    written = set()
    for listing in [*listings.replaced, *listings.system, *listings.dpkg, *listings.python]:
        for listed in read_folders_and_links(listing):
            if listed.kind == Kind.FOLDER.value:
                written.add(listed.path)
                if listed.mode in _RESTORED_MODES:
                    modes[listed.path] = listed.mode
            elif listed.path != workdir:  # A deb's script may have replaced a folder by a link.
                modes.pop(listed.path, None)
                written.discard(listed.path)
    folders = {path: (mode, 0, 0) for path, mode in modes.items()}
    paths = [*folders, *(entry.path for entry in own)]
    written.difference_update(entry.path for entry in own)
    written.update(folders, (str(up) for path in paths for up in PurePosixPath(path).parents))
    for listed in (listed for file in listings.base for listed in read_folders_and_links(file)):
        if listed.kind == Kind.FOLDER.value and listed.path in written:
            folders[listed.path] = (listed.mode, listed.uid, listed.gid)
    for path, (mode, uid, gid) in sorted(folders.items()):
        yield Entry(path, Kind.FOLDER, mode, uid=uid, gid=gid)

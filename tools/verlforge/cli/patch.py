"""Opens a package's patched source for editing, and writes the changes back as a patch."""

import argparse
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from verlforge.config.recipe_text import with_patch
from verlforge.core import process
from verlforge.core.action import Spec
from verlforge.core.errors import UserError, run_main
from verlforge.core.files import remove_tree, write_atomically
from verlforge.core.host.settings import load_settings
from verlforge.core.process import leave_interrupts_to_children
from verlforge.download.worktree import Snapshots
from verlforge.native.build_root import BuildRoot
from verlforge.native.debug import open_spec
from verlforge.native.source import add_source, apply_patch
from verlforge.sandbox.store import Store


def _arguments(label: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=f"tools/bazel run {label} --", description=__doc__)
    parser.add_argument("name", metavar="NAME", help="a new patch, or one to go on editing")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="default: your shell")
    arguments = parser.parse_args(sys.argv[2:])
    if not re.fullmatch(r"\w[\w.+-]*", arguments.name, re.ASCII) or ".." in arguments.name:
        parser.error("NAME may have letters, digits, '_', '.', '+' and '-'")
    return arguments


def main() -> None:
    spec, settings = open_spec(), load_settings()
    label = spec["label"].removesuffix(".spec")
    arguments = _arguments(f"{label.lstrip('@')}.patch")
    if not label.lstrip("@").startswith("//"):
        raise UserError(
            f"{spec['origin']} is verlforge's own.",
            "copy its folder into your third_party/, where it takes the place of verlforge's.",
        )
    recipe = Path(os.environ["BUILD_WORKSPACE_DIRECTORY"], spec["origin"])
    filename = arguments.name.removesuffix(".patch") + ".patch"
    listed = [Path(path) for path in spec["patches"]]
    old = next((path for path in listed if path.name == filename), None)
    target = recipe.parents[2] / old if old else recipe.parent / "patches" / filename
    if target.exists() and not old:
        raise UserError(f"{target} exists, and this build does not apply it.", "give another name.")

    # Not in the store, which would delete the edits after a failure.
    (edits := Path(settings.cache_dir, "edits")).mkdir(exist_ok=True)
    work = Path(tempfile.mkdtemp(dir=edits, prefix=f"{recipe.parent.name}-"))
    with Store(settings) as store:
        snapshots = _unpack(spec, store, listed[: listed.index(old)] if old else listed, old, work)
    try:
        _edit(arguments.command, work / "src")
        _save(snapshots.difference(), target, recipe if not old else None, spec["vendor"])
    except UserError as error:
        raise UserError(f"{error.problem} Your edits are in {work}/src.", error.fix) from error
    remove_tree(work)


def _unpack(
    spec: Spec, store: Store, earlier: Sequence[Path], own: Path | None, work: Path
) -> Snapshots:
    """`edits` are left out, since the build makes them after all patches."""
    debs = [package for package in spec["root"] if package["path"].endswith(".deb")]
    spec = {**spec, "root": debs, "patches": list(map(str, earlier)), "edits": []}
    root = BuildRoot(store, spec)
    add_source(root, spec)
    snapshots = Snapshots(root.folder / "src", work)
    if own:
        try:
            apply_patch(root, str(own))
        except UserError as error:
            print(f"warning: {error.problem}\nMake its rejected changes by hand.", file=sys.stderr)
    shutil.move(root.folder / "src", work / "src")
    return snapshots


def _edit(command: Sequence[str], source: Path) -> None:
    leave_interrupts_to_children()
    if not command:
        print(f"Edit the files in {source}, then leave this shell.", flush=True)
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    shell = [os.environ.get("SHELL") or "/bin/sh"]
    result = process.run(command or shell, env=env, cwd=source, capture=False)
    # A shell's status is that of whatever ran last in it.
    if result.status != 0 and (command or result.stderr):
        raise UserError(
            f"`{(command or shell)[0]}` ended with status {result.status}, so no patch is written.",
            "mend the command and run this again.",
        )


def _save(difference: bytes, target: Path, unlisted_in: Path | None, vendor: str) -> None:
    if not difference:
        hint = "" if unlisted_in else f" To drop {target.name}, take it out of the recipe."
        print(f"The source is as it was before the patch, so nothing is written.{hint}")
        return
    old = target.read_bytes() if target.exists() else b""
    reason = re.split(rb"(?m)^(?:diff |--- )", old, maxsplit=1)[0]
    target.parent.mkdir(exist_ok=True)
    write_atomically(target, reason + difference)
    print(f"Wrote {target}. Text above its first line is kept, and is the place to say why.")
    if recipe := unlisted_in:
        content = recipe.read_bytes()
        encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8"
        text = with_patch(content.decode(encoding), f"patches/{target.name}", vendor)
        write_atomically(recipe, text.encode(encoding))
        print(f"Listed it in {recipe}.")


if __name__ == "__main__":
    run_main(main)

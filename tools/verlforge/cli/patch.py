"""Opens a package's patched source for editing, and writes the changes back as a patch."""

import argparse
import contextlib
import dataclasses
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from verlforge.cli.shell import open_spec
from verlforge.config.includes import load_with_includes
from verlforge.config.recipe import IncludedRecipe, Recipe
from verlforge.config.recipe_text import with_patch
from verlforge.core import process
from verlforge.core.action import read_spec
from verlforge.core.errors import UserError, report
from verlforge.core.files import remove_tree, write_atomically
from verlforge.core.host.settings import load_settings
from verlforge.core.process import leave_interrupts_to_children
from verlforge.download.worktree import Snapshots
from verlforge.native.build_root import BuildRoot
from verlforge.native.source import add_source, apply_patch, source_folder
from verlforge.plan.native_specs import Build, DebugSpec, Patch, Root
from verlforge.sandbox.store import Store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", type=_name, help="a new or an existing patch")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="default: your shell")


def _name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]*", text, re.ASCII) or ".." in text:
        raise argparse.ArgumentTypeError("NAME may have letters, digits, '_', '.', '+' and '-'")
    return text


def run(arguments: argparse.Namespace) -> None:
    spec, settings = open_spec(arguments.spec), load_settings()
    source, workspace = spec.build.source, Path(os.environ["BUILD_WORKSPACE_DIRECTORY"])
    lister, keys = _where_to_list(spec, workspace)
    listed = source.patches
    filename = arguments.name.removesuffix(".patch") + ".patch"
    old = next((patch for patch in listed if Path(patch.name).name == filename), None)
    if old and not spec.in_main_workspace and not (workspace / old.name).exists():
        raise UserError(f"{old.name} is verlforge's own.", "give your patch another name.")
    target = workspace / old.name if old else lister.parent / "patches" / filename
    if target.exists() and not old:
        raise UserError(f"{target} exists, and this build does not apply it.", "give another name.")

    # The edits stay outside the store, which would delete them after a failure.
    (edits := Path(settings.cache_dir, "edits")).mkdir(exist_ok=True)
    work = Path(tempfile.mkdtemp(dir=edits, prefix=f"{Path(source.origin).parent.name}-"))
    with Store(settings) as store:
        earlier = listed[: listed.index(old)] if old else listed
        snapshots = _unpack(spec.build, store, earlier, old, work)
    try:
        _edit(arguments.command, work / "src")
        _save(snapshots.difference(), target, lister if not old else None, keys)
    except UserError as error:
        raise UserError(f"{error.problem} Your edits are in {work}/src.", error.fix) from error
    remove_tree(work)


def _where_to_list(spec: DebugSpec, workspace: Path) -> tuple[Path, list[str]]:
    """Returns the file and the keys under which a new patch comes after all the others."""
    source, recipe = spec.build.source, Path(spec.build.source.origin)
    all_own = all(Path(patch.name).is_relative_to(recipe.parent) for patch in source.patches)
    if spec.in_main_workspace and all_own:
        vendor = last_list(workspace, recipe, spec.vendor)
        return workspace / recipe, ["vendors", vendor] if vendor else []
    if not spec.stack_file:
        raise UserError(
            f"both {recipe} and this image are verlforge's own.",
            f"extend the image in a stack of yours, and run @verlforge//{recipe.parent}:"
            "main/STACK.patch. That lists the patch in your stack.",
        )
    return workspace / spec.stack_file, ["recipes", recipe.parent.name]


def last_list(workspace: Path, recipe: Path, vendor: str) -> str | None:
    """Returns the vendor if it has patches, even included ones, as they follow the common ones."""
    with contextlib.chdir(workspace):
        whole = load_with_includes(recipe, Recipe, IncludedRecipe, "docs/native-packages.md")
    patched = {name for name, own in whole.vendors.items() if own.patches}
    return vendor if vendor in patched else None


def _unpack(
    build: Build, store: Store, earlier: list[Patch], own: Patch | None, work: Path
) -> Snapshots:
    """Leaves out the recipe's `edits`, since the build makes them after all patches."""
    whole = read_spec(Root, build.root)
    debs = [package for package in whole.packages if package.path.suffix == ".deb"]
    root = BuildRoot(store, dataclasses.replace(whole, packages=debs), build.source.origin)
    add_source(root, dataclasses.replace(build.source, patches=earlier, edits=[]))
    snapshots = Snapshots(source_folder(root), work)
    if own:
        try:
            apply_patch(root, own)
        except UserError as error:
            report(f"warning: {error.problem}\nMake its rejected changes by hand.")
    shutil.move(source_folder(root), work / "src")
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
            "fix the command and run this again.",
        )


def _save(difference: bytes, target: Path, unlisted_in: Path | None, keys: list[str]) -> None:
    if not difference:
        hint = "" if unlisted_in else f" To drop {target.name}, take it off `patches`."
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
        text = with_patch(content.decode(encoding), f"patches/{target.name}", keys)
        write_atomically(recipe, text.encode(encoding))
        print(f"Listed it in {recipe}.")

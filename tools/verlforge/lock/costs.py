"""Says what a new lock costs: the size of its downloads, and the builds that must run again."""

from collections.abc import Iterator

from verlforge.config.definition import Definition, build_set, downloads_set, sources_set
from verlforge.config.native import THIRD_PARTY
from verlforge.config.recipe import Recipe
from verlforge.core.lockfile import BASE_SET, IMAGE_SET, Lock
from verlforge.lock.holders import listed

_NOT_FOR_THE_BUILD = {"requires", "requires_file", "image_env", "vendors", "source_in_image"}


def describe_size(old: Lock, new: Lock) -> str:
    before, after = (sum(_sizes(lock, IMAGE_SET, BASE_SET).values()) for lock in (old, new))
    known = _sizes(old, *old.sets)
    added = sum(size for sha256, size in _sizes(new, *new.sets).items() if sha256 not in known)
    return (
        f"The image's downloads: {size_change(before, after)}.\n"
        f"New files to download, for the image and its builds: {added / 1e6:,.1f} MB."
    )


def size_change(before: int, after: int) -> str:
    return f"{before / 1e6:,.1f} MB -> {after / 1e6:,.1f} MB ({(after - before) / 1e6:+z,.1f} MB)"


def _sizes(lock: Lock, *set_names: str) -> dict[str, int]:
    return {file.sha256: file.size for name in set_names for file in lock.files(name)}


def recompiles(
    old: Lock, new: Lock, definition: Definition, parent: Definition | None = None
) -> dict[str, list[str]]:
    """Gives each package that must be built, with the reasons. plan/native.py keys the builds.

    `parent` is the stack that `old` belongs to, if that is another one.
    """
    prefix = build_set("")
    names = [name.removeprefix(prefix) for name in sorted(new.sets) if name.startswith(prefix)]
    reasons = {name: list(_changed_inputs(name, old, new)) for name in names}
    for folder, recipe in definition.recipes.items():
        if build_set(name := recipe.source.name) not in old.sets or name not in reasons:
            continue
        install = f"{THIRD_PARTY / folder}:build.install"
        if old.requested.get(install) not in (None, new.requested.get(install)):
            reasons[name].append("its recipe changed")
        elif parent and folder in parent.recipes:
            reasons[name] += _differences(recipe, definition, parent.recipes[folder], parent)
    return {name: found for name, found in reasons.items() if found}


def describe_recompiles(reasons: dict[str, list[str]]) -> Iterator[str]:
    yield "To compile:" if reasons else "The new lock recompiles no native package."
    yield from (f"  {name}: {'; '.join(found)}" for name, found in reasons.items())


def _changed_inputs(name: str, old: Lock, new: Lock) -> Iterator[str]:
    if build_set(name) not in old.sets:
        yield "it is new"
        return

    def changed(set_name: str, *kinds: str) -> list[str]:
        before, after = (
            {(f.name, f.filename, f.sha256, f.details.get("subdirectory")) for f in files}
            for files in (old.files(set_name, *kinds), new.files(set_name, *kinds))
        )
        return sorted({name for name, *_ in before ^ after})

    if changed(build_set(name), "sdist", "git"):
        yield "its source changed"
    if changed(BASE_SET):
        yield "the base image changed"
    parts = {
        "build root": changed(build_set(name), "deb", "conda", "wheel"),
        "`downloads`": changed(downloads_set(name)),
        "`sources`": changed(sources_set(name)),
    }
    yield from (f"its {part} changed ({listed(names)})" for part, names in parts.items() if names)


def _differences(
    recipe: Recipe, definition: Definition, inherited: Recipe, parent: Definition
) -> Iterator[str]:
    ours, theirs = (each.model_dump(exclude=_NOT_FOR_THE_BUILD) for each in (recipe, inherited))
    if ours != theirs or definition.stack.vendor != parent.stack.vendor:
        yield f"its recipe differs from that of {parent.name}"
    for_gpus = any("${ARCHITECTURE" in text for text in recipe.build.env.values())
    if for_gpus and definition.stack.architectures != parent.stack.architectures:
        yield f"its architectures differ from those of {parent.name}"

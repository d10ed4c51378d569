"""Pins the sources of a stack's native packages, and finds out what they need at run time."""

import contextlib
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

from verlforge.config.definition import Definition
from verlforge.config.native import folder_requires
from verlforge.config.recipe import Build, Recipe, Source
from verlforge.config.source_paths import path_of
from verlforge.core.errors import report
from verlforge.core.failures import Failures
from verlforge.core.lockfile import IMAGE_SET, Lock, LockedFile
from verlforge.lock.provided import Provided, provided_by_recipe, requirements_in_folder
from verlforge.lock.urls import UrlResolver
from verlforge.lock.uv import Uv

ANY_VERSION = "0"
"""The resolver assumes this for a project whose version only its build can tell."""


@dataclass(frozen=True)
class NativePackage:
    name: str
    origin: str
    build: Build
    source: LockedFile | None
    provided: Provided | None
    """This is None for a package that does not become a wheel."""


def native_packages(
    definition: Definition, kept: Lock, urls: UrlResolver, uv: Uv, failures: Failures | None = None
) -> Iterator[NativePackage]:
    """With `failures`, a package whose source fails is given with what its recipe alone says."""
    for folder, recipe in definition.recipes.items():
        file, name = definition.recipe_file(folder), recipe.source.name
        origin = definition.changed_by.get(folder) or str(file)
        source, provided = None, Provided.stated(name, recipe.source.version, recipe.requires or [])
        with contextlib.nullcontext() if failures is None else failures.noted():
            source = _source(recipe.source, origin, kept, urls, uv)
            if source and not recipe.build.install:
                provided = provided_by_recipe(recipe, uv.context.downloaded([source])[0], origin)
            elif not recipe.build.install:
                requires = _requires_without_archive(definition, folder, recipe)
                provided = Provided.stated(name, recipe.source.version, requires)
        holder = (
            f"the native package {file}. Give another `source` there or under "
            f"`recipes.{folder}`, or write `remove: [{name}]` to take it from the index"
        )
        wheel = None if recipe.build.install else dataclasses.replace(provided, holder=holder)
        yield NativePackage(name, origin, recipe.build, source, wheel)
    for label, project in definition.projects.items():
        origin = str(path_of(label) / "pyproject.toml")
        requires = [line.text for line in project.requirements.wheels]
        version, build = project.version or ANY_VERSION, needing(project.build_requires)
        provided = Provided(project.name, version, requires, project.extras, origin)
        yield NativePackage(project.name, origin, build, None, provided)


def needing(wheels: list[str]) -> Build:
    """Returns the build settings of a package that has no recipe."""
    return Build.model_construct(wheels=wheels)


def _source(
    source: Source, origin: str, kept: Lock, urls: UrlResolver, uv: Uv
) -> LockedFile | None:
    name, version = source.name, source.version
    if source.git and source.revision:
        return urls.git(name, version, source.git, source.revision, origin)
    if not source.sdist:
        return None
    for pin in kept.files(IMAGE_SET, "sdist"):
        if (pin.name, pin.version) == (name, version) and uv.indexes.still_serves(pin):
            return pin
    return uv.indexes.sdist(name, version, origin)


def _requires_without_archive(definition: Definition, folder: str, recipe: Recipe) -> list[str]:
    file, listed = definition.recipe_file(folder), recipe.requires or []
    if recipe.source.folder and recipe.requires_file:
        source = file.parent / recipe.source.folder
        return [*listed, *requirements_in_folder(source, recipe.requires_file, str(file))]
    if recipe.requires is not None:
        return listed
    if not recipe.source.folder or (stated := folder_requires(recipe, file)) is None:
        report(
            f"warning: {file}: only running the build would tell what {recipe.source.name} needs "
            "at run time, so nothing is locked for it. List that under `requires` (`[]` for "
            "nothing)."
        )
        return []
    return stated

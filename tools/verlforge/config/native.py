"""Reads what a stack lists under `native`: recipes, and projects of the workspace."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from verlforge.config.includes import load_with_includes
from verlforge.config.recipe import IncludedRecipe, Recipe
from verlforge.config.requirements.pyproject import Project, dependencies_of, read_project
from verlforge.config.source_paths import is_label, path_of
from verlforge.config.workspace import watched
from verlforge.core.errors import UserError

THIRD_PARTY = Path("third_party")
RECIPE_FILE = "package.yaml"


def recipe_files(native: Iterable[str]) -> dict[str, Path]:
    """Maps each folder to its recipe file. Of two recipes in one folder, the later one wins."""
    pairs = (name.partition("/")[::2] for name in native if not is_label(name))
    return {
        folder: THIRD_PARTY / folder / (f"{recipe}.yaml" if recipe else RECIPE_FILE)
        for folder, recipe in pairs
    }


def load_recipe(file: Path, stack_file: Path) -> Recipe:
    if not file.is_file():
        known = ", ".join(sorted(f.parent.name for f in THIRD_PARTY.glob(f"*/{RECIPE_FILE}")))
        raise UserError(
            f"{stack_file}: native: there is no {file}.",
            f"name one of {known}, or a project of your workspace as //FOLDER. "
            "docs/native-packages.md shows how to add a recipe.",
        )
    return load_with_includes(file, Recipe, IncludedRecipe, "docs/native-packages.md")


def load_project(
    label: str, python: str, stack_file: Path, extras: Mapping[str, set[str]]
) -> Project:
    """`extras` has the extras that are asked for, by package. Only their requirements are read."""
    if not watched(folder := path_of(label)).is_dir():
        raise UserError(
            f"{stack_file}: native: the workspace has no folder {folder}.",
            "name the folder that holds the project's pyproject.toml, as in //rewards.",
        )
    plain = read_project(folder, python, [])
    return (
        read_project(folder, python, sorted(extras[plain.name]))
        if extras.get(plain.name)
        else plain
    )


def extras_in(requirements: Iterable[str]) -> dict[str, set[str]]:
    extras: dict[str, set[str]] = {}
    for requirement in map(Requirement, requirements):
        names = map(canonicalize_name, requirement.extras)
        extras.setdefault(canonicalize_name(requirement.name), set()).update(names)
    return extras


def folder_requires(recipe: Recipe, recipe_file: Path) -> list[str] | None:
    """Returns what the pyproject.toml in `source.folder` requires, or None if it does not say."""
    file = recipe_file.parent / str(recipe.source.folder) / "pyproject.toml"
    if not file.is_file():
        return None
    return dependencies_of(file.read_text("utf-8-sig", "replace"), str(file))

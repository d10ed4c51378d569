"""The `recipes` key, by which a stack patches a native package or takes it from a fork."""

from typing import Self

from pydantic import model_validator

from verlforge.config.fields import FolderFile, GitUrl, Revision
from verlforge.config.recipe import Build, Recipe, Release, Settings, Source
from verlforge.config.source_paths import SourcePath
from verlforge.config.yaml_file import Model, merged
from verlforge.core.errors import UserError

_LOCKED = {"source", "requires", "requires_file"}
_LOCKED_OF_BUILD = {"debs", "conda", "wheels", "downloads", "sources", "install"}


class OtherSource(Model):
    sdist: Release | None = None
    git: GitUrl | None = None
    revision: Revision | None = None
    project: Release | None = None
    """For `git`. The default is the name and version that the recipe has."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.model_fields_set not in ({"sdist"}, {"git", "revision"}, _WHOLE_GIT_SOURCE):
            raise ValueError("give either `sdist`, or `git` and `revision` and perhaps `project`")
        return self


_WHOLE_GIT_SOURCE = {"git", "revision", "project"}


class RecipeChange(Settings):
    """These settings are merged over the recipe's, except that `source` replaces its source."""

    source: OtherSource | None = None
    patches: list[SourcePath] = []
    """Further patches. Unlike a recipe's, they lie in the stack's workspace."""
    remove_patches: list[FolderFile] = []
    """Patches of the recipe to leave out, as it names them."""

    @model_validator(mode="after")
    def _brings_no_files(self) -> Self:
        if self.build.files:
            raise ValueError("only a recipe can have `build.files`; add the file with a patch")
        return self

    @property
    def decides_lock(self) -> bool:
        of_build = self.build.model_fields_set & _LOCKED_OF_BUILD
        return bool(self.model_fields_set & _LOCKED or of_build)

    def applied_to(self, recipe: Recipe, where: str) -> Recipe:
        if absent := [name for name in self.remove_patches if name not in recipe.patches]:
            raise UserError(
                f"{where}: remove_patches: the recipe has no patch {absent[0]}.",
                f"take it off the list. The recipe has: {', '.join(recipe.patches) or 'none'}.",
            )
        if self.source:
            # The build of a fork may read other files, so a stack gives its own patterns.
            build = recipe.build.model_copy(update={"pass_through": []})
            recipe = recipe.for_another_source().model_copy(update={"build": build})
        apart = {"source", "patches", "remove_patches"}
        own = self.model_dump(exclude_unset=True, exclude=apart)
        changed = Recipe.model_validate(merged(recipe.model_dump(exclude={"patches"}), own))
        kept = [name for name in recipe.patches if name not in self.remove_patches]
        return changed.model_copy(
            update={
                "source": self._source(recipe.source, where),
                "patches": [*kept, *self.patches],
                "build": _with_one_release_each(changed.build),
            }
        )

    def _source(self, old: Source, where: str) -> Source:
        if not self.source:
            return old
        default = {"project": f"{old.name}=={old.version}"} if self.source.git else {}
        new = Source.model_validate(default | self.source.model_dump(exclude_unset=True))
        if new.name != old.name:
            raise UserError(
                f"{where}: source: the recipe builds {old.name}, and this source is {new.name}.",
                f"name {old.name} here, or give {new.name} a recipe of its own.",
            )
        return new


def _with_one_release_each(build: Build) -> Build:
    """A wheel in `downloads` replaces an earlier release of the same project."""
    latest = {text if "://" in text else text.partition("==")[0]: text for text in build.downloads}
    return build.model_copy(update={"downloads": list(latest.values())})

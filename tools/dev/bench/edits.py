"""A package's source, and edits of it that no cache has seen."""

import difflib
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path

from verlforge.archive.package import source_entries
from verlforge.archive.tree import TreeWriter
from verlforge.config.definition import Definition, build_set
from verlforge.config.native import THIRD_PARTY
from verlforge.core import process
from verlforge.lock.context import LockContext


@dataclass(frozen=True)
class Edit:
    file: str
    old: str
    new: str

    @classmethod
    def of(cls, source: Path, file: str) -> "Edit":
        """A kernel gains a function, so that its object changes too."""
        name, old = f"bench_{uuid.uuid4().hex}", (source / file).read_text()
        line = f"# {name}\n" if file.endswith(".py") else f"int {name}() {{ return 1; }}\n"
        return cls(file, old, line + old)

    def patch(self) -> str:
        old, new = (text.splitlines(keepends=True) for text in (self.old, self.new))
        return "".join(difflib.unified_diff(old, new, f"a/{self.file}", f"b/{self.file}", n=0))


def write_source(stack: Definition, folder: str, bench: LockContext, target: Path) -> None:
    """Writes the recipe's patched source into src/, and its `build.files` into files/."""
    recipe, package = stack.recipes[folder], (THIRD_PARTY / folder).resolve()
    if recipe.source.folder:
        shutil.copytree(package / recipe.source.folder, target / "src")
    else:
        [sdist] = bench.downloaded(
            stack.current_lock().files(build_set(recipe.source.name), "sdist")
        )
        TreeWriter(target).write(source_entries(sdist, "src"))
    for patch in recipe.patches:
        process.run(["git", "apply", package / patch], cwd=target / "src").check(
            f"{patch} does not apply", "install git, or refresh the patch with the `.patch` target."
        )
    for edit in recipe.edits:
        file = target / "src" / edit.file
        file.write_text(file.read_text().replace(edit.old, edit.new))
    (target / "files").mkdir()
    for name in recipe.build.files:
        shutil.copy(package / name, target / "files")

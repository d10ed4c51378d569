from pathlib import Path

import pytest

from verlforge.cli.patch import last_list
from verlforge.config.includes import load_with_includes
from verlforge.config.recipe import IncludedRecipe, Recipe
from verlforge.config.recipe_text import with_patch


@pytest.mark.parametrize(
    ("vendor", "cuda", "rocm"),
    [("cuda", ["a", "c", "new"], ["a"]), ("rocm", ["a", "new", "c"], ["a", "new"])],
)
def test_a_new_patch_follows_the_included_patches_of_its_vendor(tmp_path, vendor, cuda, rocm):
    recipe = tmp_path / "third_party/p/recipe.yaml"
    recipe.parent.mkdir(parents=True)
    recipe.with_name("shared.yaml").write_text("format: 1\nvendors: {cuda: {patches: [c]}}\n")
    text = "format: 1\ninclude: [shared.yaml]\nsource: {sdist: p==1}\npatches: [a]\n"
    recipe.write_text(text)

    holder = last_list(tmp_path, Path("third_party/p/recipe.yaml"), vendor)
    recipe.write_text(with_patch(text, "new", ["vendors", holder] if holder else []))

    whole = load_with_includes(recipe, Recipe, IncludedRecipe, "", confined=False)
    assert (whole.for_vendor("cuda").patches, whole.for_vendor("rocm").patches) == (cuda, rocm)

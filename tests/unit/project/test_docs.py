"""The manual names every key and variable that users can set, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from verlforge.config.apt import Apt, Repository
from verlforge.config.audit import AuditSettings, SmokeCall, Waiver
from verlforge.config.recipe import Build, Edit, ExtraSource, Recipe, Source
from verlforge.config.stack import Base, PruneRule, Stack
from verlforge.config.suites import Catalog, Exclusion, FileRecord
from verlforge.config.verl_config import VerlConfig
from verlforge.core.host.discover import VARIABLES


def keys(*models):
    return {key for model in models for key in model.model_fields}


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("stacks", keys(Stack, Apt, Repository, Base, PruneRule)),
        ("native-packages", keys(Recipe, Build, Source, ExtraSource, Edit)),
        ("audit", keys(AuditSettings, SmokeCall, Waiver)),
        ("testing-verl", keys(VerlConfig, Catalog, FileRecord, Exclusion)),
        ("reference", {name for name in VARIABLES if name.startswith("VERLFORGE_")}),
    ],
)
def test_the_page_names_them_all(page, names):
    assert names - set(re.findall(r"\w+", Path(f"docs/{page}.md").read_text())) == set()


@pytest.mark.parametrize("page", [Path("README.md"), *sorted(Path("docs").glob("*.md"))], ids=str)
def test_links_to_pages_and_headings_hold(page):
    for target, anchor in re.findall(r"\]\(([\w/-]+\.md)(?:#([^)]*))?\)", page.read_text()):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / target).read_text())
        anchors = {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}
        assert not anchor or anchor in anchors, f"{target}#{anchor}"

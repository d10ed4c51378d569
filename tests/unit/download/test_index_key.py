"""An entry of a stack's `indexes`."""

import pytest

from support.packages import locked
from verlforge.config.indexes import Index
from verlforge.config.yaml_file import load_yaml
from verlforge.core.errors import UserError
from verlforge.oci.supply.components import locked_component


def test_names_and_patterns_are_normalised():
    index = Index(url="https://h/simple/", packages=["Corp_*", "a.b", "x?"])
    names = ["corp.lib", "CORP__x", "A_B", "x1", "corporate", "a-b-c", "my-corp-lib"]
    assert [index.pattern_for(n) for n in names] == ["Corp_*"] * 2 + ["a.b", "x?"] + [None] * 3
    assert index.url == "https://h/simple"


@pytest.mark.parametrize(
    ("url", "patterns", "cause"),
    [
        ("https://me:hunter2@h/simple", "[a]", ":1: url: a URL must hold no credentials"),
        ("https://h/simple?token=hunter2", "[a]", ":1: url: .*netrc"),
        ("https://${HOST}/simple", "[a]", ":1: url: variables are not expanded"),
        ("https://h:port/simple", "[a]", ":1: url: Port"),
        ("https://h/simple", "[]", ":2: packages: list the packages"),
        ("https://h/simple", "[a==1]", ":2: packages: 'a==1' is not a package's name"),
        ("https://h/simple", "['a[b]']", ":2: packages: .* is not a package's name"),
        ("https://h/simple", "[a b]", ":2: packages: 'a b' is not a package's name"),
    ],
)
def test_a_bad_entry_is_refused_with_its_line(tmp_path, url, patterns, cause):
    (file := tmp_path / "index.yaml").write_text(f"url: {url}\npackages: {patterns}\n")
    with pytest.raises(UserError, match=cause) as raised:
        load_yaml(file, Index, "docs/indexes.md")
    assert "hunter2" not in str(raised.value)


def test_the_bill_of_materials_names_the_index():
    component = locked_component(locked("a", details={"index": "https://h/simple"}), "debian")
    assert "repository_url=https://h/simple" in component["purl"].replace("%2F", "/")

import yaml
from hypothesis import given
from hypothesis import strategies as st

from verlforge.config.recipe_text import with_patch

COMMON = [
    "",
    "patches:\n",
    "patches: []  # None yet.\n",
    "patches: ~\n",
    "patches: [a, 'b']\n",
    "patches: [\n  a,  # First.\n]\n",
    "patches:\n- a\n",
    'patches:\n  - a  # First.\n  - "b"  # Second.\n',
]
VENDORS = [
    "",
    "# Theirs.\nvendors:\n  rocm: {patches: [r]}\n",
    "vendors:\n  cuda: {patches: [c]}\n",
    "vendors:\n  cuda:\n    patches:\n      - c\n",
    "vendors:\n  cuda:\n    patches: []\n",
    "vendors: {}\n",
    "vendors:\n  cuda: {}  # Nothing.\n",
    "vendors:\n  cuda:\n    # Why.\n    edits: []\n",
]


@given(
    st.sampled_from(COMMON),
    st.sampled_from(VENDORS),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\ufeff", "---\n"]),
    st.booleans(),
    st.sampled_from(["cuda", None]),
    st.sampled_from(["new", "patches/my fix.patch", "a, [b] {c}.patch", 'it\'s "x"', "null", "*"]),
)
def test_the_patch_comes_last_and_nothing_else_changes(
    common, vendors, newline, start, cut, vendor, new
):
    text = f"{start}format: 1  # One.\nsource:\n  sdist: a==1\n{common}{vendors}"
    text = text.removesuffix("\n" * cut).replace("\n", newline)
    expected = yaml.safe_load(text)
    holder = expected.setdefault("vendors", {}).setdefault(vendor, {}) if vendor else expected
    holder["patches"] = [*(holder.get("patches") or []), new]

    result = with_patch(text, new, ["vendors", vendor] if vendor else [])
    assert yaml.safe_load(result) == expected
    assert result.count("#") == text.count("#")
    assert result.count("\r\n") == result.count("\n") * (newline == "\r\n")


def test_a_recipe_written_as_json_gets_it_too():
    assert yaml.safe_load(with_patch('{"format": 1}', "a")) == {
        "format": 1,
        "patches": ["a"],
    }

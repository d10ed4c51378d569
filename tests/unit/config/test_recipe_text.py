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
]


@given(
    st.sampled_from(COMMON),
    st.sampled_from(VENDORS),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\ufeff", "---\n"]),
    st.booleans(),
)
def test_the_patch_comes_last_and_nothing_else_changes(common, vendors, newline, start, cut):
    text = f"{start}format: 1  # One.\nsource:\n  sdist: a==1\n{common}{vendors}"
    text = text.removesuffix("\n" * cut).replace("\n", newline)
    expected = yaml.safe_load(text)
    own = expected.get("vendors", {}).get("cuda", {})
    holder = own if own.get("patches") else expected
    holder["patches"] = [*(holder.get("patches") or []), "new"]

    result = with_patch(text, "new", "cuda")
    assert yaml.safe_load(result) == expected
    assert result.count("#") == text.count("#")
    assert result.count("\r\n") == result.count("\n") * (newline == "\r\n")


def test_a_recipe_written_as_json_gets_it_too():
    assert yaml.safe_load(with_patch('{"format": 1}', "a", "cpu")) == {
        "format": 1,
        "patches": ["a"],
    }

"""Files as people save them give the clean file's result, or an error that points at the line."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from verlforge.config.architectures import parse_architectures, vendor_of
from verlforge.config.recipe import Recipe
from verlforge.config.stack import StackFile
from verlforge.config.verl_config import load_config
from verlforge.config.yaml_file import load_yaml
from verlforge.config.yaml_text import MAX_BYTES, parse_yaml
from verlforge.core.errors import UserError

CONFIG = """\
verl_config:
  repo_url: "https://example.invalid/verl.git"
  repo_tag: "1234e56"
  env_vars:
    - "A=1"
  install_commands:
    - >-
      one
      two
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def saved(text, encoding="utf-8"):
        (path := tmp_path_factory.getbasetemp() / "file.yaml").write_bytes(text.encode(encoding))
        return path

    return saved


@pytest.fixture(scope="module")
def stack(saved):
    return lambda text: load_yaml(saved(f"format: 1\n{text}"), StackFile, "the manual")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("gfx942;gfx950", "gfx942 gfx950"),
        ('["gfx942;gfx950"]', "gfx942 gfx950"),
        ("GFX90A, gfx942,", "gfx90a gfx942"),
        ("9.0 10.0", "sm_90 sm_100"),
        ("[9.0, 10.0, 12.0]", "sm_90 sm_100 sm_120"),
        ("90;100", "sm_90 sm_100"),
        ("SM_90", "sm_90"),
        ("[sm90a, 9.0a, 10.0f]", "sm_90a sm_100f"),
        ("", ""),
    ],
)
def test_architectures_as_other_tools_spell_them(stack, written, meant):
    assert stack(f"architectures: {written}").architectures == meant.split()


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("10", "'10' is ambiguous; write 10.0"),
        ("9,0", "'9' is ambiguous; write 9.0"),
        ("9.0+PTX", "has more than a GPU's name"),
        ("compute_90", "has more than a GPU's name"),
        ("gfx942:xnack-", "has more than a GPU's name"),
        ("9.10", "'9.10' is not a GPU architecture"),
        ("[MI300X]", "'MI300X' is not a GPU architecture"),
        ("{gfx942: yes}", "expected a list"),
    ],
)
def test_an_unclear_architecture_is_refused_at_its_line(stack, written, cause):
    with pytest.raises(UserError, match=f"file.yaml:2: architectures: .*{cause}"):
        stack(f"architectures: {written}")


@given(st.lists(st.sampled_from([*"019.af;, _", "sm", "SM", "gfx", "42", "\u0669"])).map("".join))
def test_what_is_accepted_is_canonical_and_reads_back(text):
    try:
        names = parse_architectures(text)
    except ValueError as error:
        assert "write" in str(error) or "such as" in str(error)
    else:
        assert all(map(vendor_of, names))
        assert parse_architectures(";".join(names)) == names


@pytest.mark.parametrize("commit", ["1234e56", "0123456", "1234567", "0b10101", "3.10"])
def test_an_unquoted_revision_stays_text(saved, commit):
    recipe = f"format: 1\nsource: {{git: https://h/r, revision: {commit}, project: a==1}}"
    assert load_yaml(saved(recipe), Recipe, "").source.revision == commit
    assert load_config(saved(CONFIG.replace('"1234e56"', commit))).repo_tag == commit


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_configuration_with_crlf_comments_and_empty_keys_reads_the_same(saved, encoding):
    clean = load_config(saved(CONFIG))
    text = "# A comment\n---\n" + CONFIG.replace('"\n', '"  # why\n') + "  required_models:\n"
    assert load_config(saved(text.replace("\n", "\r\n"), encoding)) == clean
    assert (clean.env_vars, clean.install_commands) == (["A=1"], ["one two"])


def test_anchors_and_merges_follow_yaml(saved):
    text = "a: &a {k: a, x: a}\nb: &b {k: b, y: b}\nc: {<<: [*a, *b], x: own}\nd: {<<: *b}"
    assert parse_yaml(saved(text), "")[0] == yaml.safe_load(text)


_words = st.text("abc xyz:#'-", min_size=1).map(lambda text: f"w{text}")
_trees = st.recursive(_words, lambda t: st.lists(t, max_size=3) | st.dictionaries(_words, t))


@given(_trees, st.booleans())
def test_what_a_yaml_writer_wrote_reads_back(saved, tree, flow):
    twice = {"first": tree, "again": tree}  # The writer uses an alias for the second.
    assert parse_yaml(saved(yaml.safe_dump(twice, default_flow_style=flow)), "")[0] == twice


def aliases(levels, copies, first="x"):
    lines = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * copies)}]" for n in range(levels)]
    return "\n".join([f"a0: &a0 {first}", *lines])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("env: " + "[" * 5000, ":2: .*nested more than 32 levels"),
        (aliases(40, 1), r":\d+: .*nested more than 32 levels"),
        (aliases(12, 10), r":\d+: the file stands for over 100000 values"),
        (aliases(4, 10, "x" * 10_000), r":\d+: .* 16 MiB of text"),
        ("env: &e {A: *e}", ":2: an alias refers to itself"),
        ("env: {<<: text}", ":2: `<<` merges only mappings"),
        ("env: {[a]: b}", ":2: a key must be plain text"),
        ("#" * MAX_BYTES, " is larger than 1 MiB"),
    ],
    ids=lambda text: text[:24],
)
def test_a_file_beyond_the_limits_is_refused(stack, text, message):
    with pytest.raises(UserError, match=f"file.yaml{message}"):
        stack(text)

"""The flags that choose flash-attention's kernels, as its patched setup.py reads them."""

import itertools
import runpy
from pathlib import Path

import pytest

from support.shipped import inside_shipped

API = "csrc/flash_attn/flash_api.cpp"
SOURCES = [API] + [
    f"csrc/flash_attn/src/flash_{direction}_hdim{size}_{dtype}_sm80.cu"
    for direction, size, dtype in itertools.product(("fwd", "bwd"), (64, 128), ("fp16", "bf16"))
]


@pytest.fixture
def subset(tmp_path, monkeypatch):
    with inside_shipped(tmp_path, monkeypatch):
        Path("csrc/flash_attn").mkdir(parents=True)
        yield runpy.run_path("third_party/flash_attention/kernel_subset.py")


def test_with_no_flag_the_build_is_upstreams(subset):
    assert subset["keep_subset"](SOURCES) == SOURCES
    assert subset["feature_flags"]() == []


def test_each_kernel_that_is_left_out_becomes_an_error(subset, monkeypatch):
    monkeypatch.setenv("FLASH_ATTN_HEAD_DIMS", "128")
    monkeypatch.setenv("FLASH_ATTN_DTYPES", "bf16")
    *kept, refusals = subset["keep_subset"](SOURCES)
    assert kept == [API, *(source for source in SOURCES if "hdim128_bf16" in source)]
    assert Path(refusals).read_text().count("TORCH_CHECK(false") == 6


def test_the_order_of_features_does_not_change_the_command(subset, monkeypatch):
    monkeypatch.setenv("FLASH_ATTN_WITHOUT", "softcap,alibi,softcap")
    expected = ["-DFLASHATTENTION_DISABLE_ALIBI", "-DFLASHATTENTION_DISABLE_SOFTCAP"]
    assert subset["feature_flags"]() == expected
    assert subset["keep_subset"](SOURCES) == SOURCES


def test_an_unknown_feature_is_refused_with_the_choices(subset, monkeypatch):
    monkeypatch.setenv("FLASH_ATTN_WITHOUT", "alibi,backward")
    expected = "without=alibi,backward: choose from alibi, local, dropout, softcap"
    with pytest.raises(SystemExit, match=expected):
        subset["feature_flags"]()

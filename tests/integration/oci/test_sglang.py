"""//images:cuda_sm90_sglang has SGLang in place of vLLM."""

import os

import pytest

from support.images import ImageShell


@pytest.fixture(scope="module")
def shell(shared_store):
    return ImageShell(os.environ["IMAGE"], shared_store)


def test_it_has_the_versions_that_verl_pairs(shell):
    listed = shell("pip list --format=freeze").splitlines()
    assert {"sglang==0.5.12", "transformers==5.9.0", "torch==2.11.0"} <= set(listed)
    assert [line for line in listed if line.startswith(("vllm", "flash_attn_4"))] == []


def test_verls_rollout_imports(shell):
    assert "SGLangReplica" in shell("HOME=/tmp verl-check --only rollout")


def test_sglang_reads_a_video(shell):
    shades = shell.python("""
import av, numpy, os
os.environ["HOME"] = "/tmp"
from sglang.srt.utils.video_decoder import VideoDecoderWrapper
with av.open("v.mp4", "w") as video:
    stream = video.add_stream("mpeg4", rate=10, width=64, height=48)
    for shade in range(10):
        picture = numpy.full((48, 64, 3), shade * 16, numpy.uint8)
        video.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
    video.mux(stream.encode())
print([round(frame.mean() / 16) for frame in VideoDecoderWrapper("v.mp4").get_frames_at([2, 7])])
""")
    assert shades.splitlines()[-1] == "[2, 7]"


def test_the_cute_dsl_is_whole(shell):
    assert shell.python("import cutlass.cute as cute; print(cute.jit.__name__)").endswith("jit")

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


def test_router_replay_finds_sglangs_decoder(shell):
    experts = shell.python("""
import ast, base64, ctypes, os, pathlib, struct
os.environ["HOME"] = "/tmp"
ctypes.CDLL(os.environ["CUDA_HOME"] + "/lib/stubs/libcuda.so")
from verl.workers.rollout.sglang_rollout import async_sglang_server as server
nodes = ast.walk(ast.parse(pathlib.Path(server.__file__).read_text()))
imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Try | ast.ImportFrom)]
exec(next(text for text in imports if "import extract_routed_experts" in text))
answer = {"meta_info": {"routed_experts": base64.b64encode(struct.pack("2i", 3, 5)).decode()}}
print(extract_routed_experts_from_meta_info(answer).tolist())
""")
    assert experts.splitlines()[-1] == "[3, 5]"


def test_the_memory_saver_chooses_libraries_that_were_not_pruned(shell):
    source = """
from torch_memory_saver.utils import get_binary_path_from_package as path
print(*(path(f"torch_memory_saver_hook_mode_{mode}").name[-12:] for mode in ("preload", "torch")))
"""
    assert shell.python(source).splitlines()[-1] == "cu13.abi3.so cu13.abi3.so"

"""Real kernels of flash-attention and vLLM go through record, shard and replay with hipcc.

Each project's own build runs, cut down to a few units. The costs are printed and never asserted.
"""

import dataclasses
import filecmp
import json
import os
import re
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from support.lab import LAYOUT, downloaded
from verlforge.audit.device_code import targets_in
from verlforge.core.lockfile import read_lock
from verlforge.native.build_root import BuildRoot
from verlforge.native.record import record_build
from verlforge.native.shard import compile_shard
from verlforge.native.wheel import build_files
from verlforge.plan import native_specs as specs
from verlforge.sandbox.sandbox import Sandbox

FIXTURES = Path(__file__).with_name("hip_kernels")
GPUS = os.environ.get("GPUS", "gfx942").split(";")
SHARDS = 8
LAST = threading.local()
NOT_A_UNIT = r"^/tmp/|/cmTC_"  # clang's temporary files, and CMake's checks of the compiler.
# Each unit has a pattern of its file's name, and one of the kernels that it must define.
FLASH_UNITS = {
    "fmha_fwd_d128_bf16_batch_*_psddv_nlogits_nbias_mask_lse_ndropout_*": "FmhaFwdKernel",
    "fmha_bwd_d128_bf16_batch_*_npad_nbias_*_mask_ndropout_ndeterministic": "FmhaBwdDQDKDVKernel",
    "fmha_fwd_splitkv_d128_bf16_batch_*_psk_nlogits_nbias_mask_*_pagedkv": "FmhaFwdSplitKVKernel",
}
VLLM_UNITS = {
    "pos_encoding_kernels": "rotary_embedding_kernel",
    "layernorm_kernels": "fused_add_rms_norm_kernel",
    "attention/paged_attention_v1": "paged_attention_v1_kernel",
}
LIST_KERNELS = """
cd /build && PATH=$(hipconfig --hipclangpath):$PATH
llvm-objdump --offloading kernels.so > /dev/null
for code in kernels.so.*-{gpu}; do llvm-readelf --file-header --dyn-syms "$code"; done
"""


def flash_attention(root, fetch, units):
    stalls = '"-mllvm", "-amdgpu-early-inline-all=true",'  # In Debian's clang.
    source = specs.Source(
        origin="flash_attention",
        archives={"src": fetch("flash-attn")},
        copies={"files/flash_setup.py": FIXTURES / "flash_setup.py"},
        patches=[],
        edits=[specs.Edit("setup.py", stalls, "")],
        root_folder="",
    )
    env = {"BUILD_TARGET": "rocm", "GPU_ARCHS": ";".join(GPUS), "UNITS": " ".join(units)}
    install = [
        "python /build/files/flash_setup.py build_ext --inplace",
        'install -D flash_attn_2_cuda*.so "$DESTDIR/kernels.so"',
    ]
    return build_of(root, source, env, install)


def vllm(root, fetch, units):
    files = " ".join(f"csrc/libtorch_stable/{unit}.cu" for unit in units)
    last_change = "list(REMOVE_DUPLICATES VLLM_STABLE_EXT_SRC)"
    edit = specs.Edit("CMakeLists.txt", last_change, f"set(VLLM_STABLE_EXT_SRC {files})")
    # These are only unpacked, because installing hipBLAS would bring 1.3 GB of libraries.
    headers = ("libhipblas-dev", "libhipblas-common-dev", "librocthrust-dev")
    debs = {f"files/{name}.deb": fetch(name) for name in headers}
    copies = {**debs, "files/hipify_torch.py": FIXTURES / "hipify_torch.py"}
    source = specs.Source("vllm", {"src": fetch("vllm")}, copies, [], [edit], "")
    env = {
        "CPLUS_INCLUDE_PATH": "/build/headers/usr/include",
        "PYTORCH_ROCM_ARCH": ";".join(GPUS),
        "TRITON_KERNELS_SRC_DIR": "/build/files",  # Any folder stops CMake from cloning them.
    }
    install = [
        "python /build/files/hipify_torch.py",
        # CMake 3.26 expects AMD's layout, and its -isystem /usr/include would break #include_next.
        "ln -s ../x86_64-linux-gnu/cmake/hip-lang /usr/lib/cmake",
        "sed -i 's|${_IMPORT_PREFIX}/include|/build/headers|' /usr/lib/cmake/hip-lang/*.cmake",
        *(f"dpkg-deb --extract /build/{deb} /build/headers" for deb in debs),
        # setup.py gives the first options, and a ROCm torch would set the last two.
        "cmake -G Ninja -B build -DCMAKE_BUILD_TYPE=RelWithDebInfo -DVLLM_TARGET_DEVICE=rocm"
        " -DVLLM_PYTHON_EXECUTABLE=$(command -v python) -DROCM_PATH=/usr"
        ' -DHIP_FOUND=ON "-DCMAKE_HIP_ARCHITECTURES=$PYTORCH_ROCM_ARCH"',
        "cmake --build build --target _C_stable_libtorch",
        'install -D build/_C_stable_libtorch*.so "$DESTDIR/kernels.so"',
    ]
    return build_of(root, source, env, install)


def build_of(root, source, env, install):
    env = {"PATH": LAYOUT.search_path, **env}
    return specs.Build(root, source, env, [], install, record_jobs=2, unsharded=[])


@pytest.fixture(scope="module")
def locked():
    """Every file of both locks, by name. rocm_gfx942's lacks CMake and rocThrust."""
    locks = (read_lock(Path(os.environ[name])) for name in ("LOCK", "HEADERS_LOCK"))
    return {file.name: file for lock in locks for files in lock.sets.values() for file in files}


@pytest.fixture
def fetch(locked, shared_store):
    return lambda name: downloaded(shared_store, [locked[name]])[0]


@pytest.fixture(scope="module")
def root(locked, shared_store, tmp_path_factory):
    """aiter's build root has hipcc, ninja and torch."""
    files = read_lock(Path(os.environ["LOCK"])).files("build:amd-aiter", "deb", "conda", "wheel")
    files.append(locked["cmake"])
    paths = zip(downloaded(shared_store, files), files, strict=True)
    packages = [{"path": str(path), "sha256": file.sha256} for path, file in paths]
    root = tmp_path_factory.mktemp("root") / "root.json"
    root.write_text(json.dumps({"packages": packages, "base": None, "python": {}}))
    BuildRoot(shared_store, root, "")  # Unpacking it is not part of any step's cost.
    return root


@pytest.fixture(autouse=True)
def measuring(monkeypatch, root):
    """Notes what each command in a root costs. It takes `root`, so that dpkg has already run."""
    run = Sandbox.run
    measure = [LAYOUT.interpreter, "-IS", "-c", (FIXTURES / "measure.py").read_text()]

    def run_measured(sandbox, command):
        result = run(sandbox, [*measure, *command])
        stderr, _, cost = result.stderr.rstrip().rpartition("\n")
        LAST.cost = json.loads(cost)
        return dataclasses.replace(result, stderr=stderr)

    monkeypatch.setattr(Sandbox, "run", run_measured)


def compiled_by(step, spec, title):
    """Runs a step and prints its cost. Returns the objects that clang says it wrote."""
    start = time.thread_time()
    step(spec)
    outside, cost = time.thread_time() - start, LAST.cost
    listing = sum(seconds for output, seconds in cost["jobs"] if output == os.devnull)
    print(
        f"{title}: {cost['cpu_s']:.1f} CPU-s ({listing:.1f} to list headers) and "
        f"{cost['peak_gb']:.2f} GB in the root, {outside:.1f} CPU-s outside"
    )
    outputs = {Path(output) for output, _ in cost["jobs"] if not re.search(NOT_A_UNIT, output)}
    return {output.name for output in outputs if output.suffix == ".o"}


def recorded(build, folder):
    folder.mkdir()
    bundles = [folder / f"{number}.tar" for number in range(SHARDS)]
    assert not compiled_by(record_build, specs.RecordSpec(build, bundles), "record")
    return bundles


def compile_bundle(build, bundle):
    spec = specs.ShardSpec(build.root, build.source.origin, bundle, bundle.with_suffix(".objects"))
    with tarfile.open(bundle) as tar:
        units = [json.load(tar.extractfile(m)) for m in tar if m.name.startswith("units/")]
    names = {Path(unit["output"]).name for unit in units}
    if names:
        title = f"{', '.join(names)}, from a bundle of {bundle.stat().st_size / 1e6:.1f} MB"
        assert compiled_by(compile_shard, spec, title) == names
    else:
        compile_shard(spec)
    return spec.output, names


def sharded(build, bundles, output):
    """Compiles and links the bundles. Returns the names of the objects."""
    with ThreadPoolExecutor(SHARDS) as pool:
        objects, names = zip(*pool.map(partial(compile_bundle, build), bundles), strict=True)
    assert not compiled_by(build_files, specs.BuildSpec(build, list(objects), output), "replay")
    return set().union(*names)


def kernels_in(archive, root, store):
    """Returns the kernels of each GPU that the built library has code for."""
    build_root = BuildRoot(store, root, "")
    with tarfile.open(archive) as tar:
        tar.extractall(build_root.folder, filter="data")
    kernels = {}
    for gpu in targets_in(build_root.folder / "kernels.so", "rocm"):
        command = ["bash", "-euc", LIST_KERNELS.format(gpu=gpu)]
        listing = build_root.sandbox({}, "/").run(command).check("no code object", "")
        assert set(re.findall(r"Machine: +(.+)", listing)) == {"EM_AMDGPU"}
        assert set(re.findall(r"Flags: .*?(gfx\w+)", listing)) == {gpu}
        # A kernel that can be launched has a descriptor beside its code.
        functions = set(re.findall(r"[1-9]\d* FUNC .* (\S+)$", listing, re.M))
        kernels[gpu] = functions & set(re.findall(r"(\S+)\.kd$", listing, re.M))
    return kernels


@pytest.mark.parametrize(
    ("recipe", "units"),
    [(flash_attention, FLASH_UNITS), (vllm, VLLM_UNITS)],
    ids=["flash-attn", "vllm"],
)
def test_real_kernels_compile_in_shards(tmp_path, shared_store, root, fetch, recipe, units):
    build = recipe(root, fetch, units)
    first = recorded(build, tmp_path / "first")
    with ThreadPoolExecutor() as pool:
        second = pool.submit(recorded, build, tmp_path / "second")
        assert len(sharded(build, first, tmp_path / "files.tar")) == len(units)
    # Bundles that come out the same are cache hits.
    for bundle, again in zip(first, second.result(), strict=True):
        assert filecmp.cmp(bundle, again, shallow=False)

    kernels = kernels_in(tmp_path / "files.tar", root, shared_store)
    assert sorted(kernels) == sorted(GPUS)
    for gpu, names in kernels.items():
        print(f"{len(names)} kernels for {gpu}")
        assert [k for k in units.values() if not any(k in name for name in names)] == []


def test_a_real_kernel_has_the_same_bytes_in_place(tmp_path, root, fetch):
    build = vllm(root, fetch, ["pos_encoding_kernels"])
    in_place, in_shards = tmp_path / "in_place.tar", tmp_path / "in_shards.tar"
    with ThreadPoolExecutor() as pool:
        spec = specs.BuildSpec(build, [], in_place)
        direct = pool.submit(compiled_by, build_files, spec, "in place")
        sharded(build, recorded(build, tmp_path / "bundles"), in_shards)
    # This also shows that clang's log would reveal a unit that a record or a replay compiled.
    assert direct.result() == {"pos_encoding_kernels.hip.o"}
    assert filecmp.cmp(in_place, in_shards, shallow=False)

"""The real nvcc and hipcc give the same bytes in shards as in place when `prepare` edits them."""

import json
from pathlib import Path

import pytest

from support.lab import LAYOUT, SITE, downloaded
from verlforge.core.lockfile import read_lock
from verlforge.native.record import record_build
from verlforge.native.shard import compile_shard
from verlforge.native.wheel import build_files
from verlforge.plan import native_specs as specs

LOCKS = Path("tests/e2e/workspace/images")
CUDA = f"{SITE}/nvidia/cu13"
SOURCES = {
    "cuda": "__global__ void add(int *x) { *x += MARK; }\n",
    "rocm": "#include <hip/hip_runtime.h>\n__global__ void add(int *x) { *x += MARK; }\n",
}
PREPARE = {
    "cuda": [
        f"ln -s libcudart.so.13 {CUDA}/lib/libcudart.so && ln -s lib {CUDA}/lib64",
        f"echo '#define MARK 5' >> {CUDA}/include/cuda_runtime.h",
        f"echo 'const char *late = __FILE__;' >> {CUDA}/include/fatbinary_section.h",
        "nvcc -arch=sm_90 -c a.cu -o a.o",
    ],
    "rocm": [
        "echo '#define MARK 5' >> /usr/include/hip/hip_runtime.h",
        "hipcc -xhip --offload-arch=gfx942 -c a.cu -o a.o",
    ],
}


@pytest.mark.parametrize("vendor", PREPARE)
def test_shards_see_an_edited_toolkit(tmp_path, shared_store, vendor):
    lock = read_lock(LOCKS / f"toy_{vendor}/lock.json")
    files = lock.files("build:toy", "deb", "conda", "wheel")
    paths = zip(downloaded(shared_store, files), files, strict=True)
    packages = [{"path": str(path), "sha256": file.sha256} for path, file in paths]
    root, source = tmp_path / "root.json", tmp_path / "a.cu"
    root.write_text(json.dumps({"packages": packages, "base": None, "python": {}}))
    source.write_text(SOURCES[vendor])
    build = specs.Build(
        root=root,
        source=specs.Source("package.yaml", {}, {"src/a.cu": source}, [], [], ""),
        env={"PATH": f"{CUDA}/bin:{LAYOUT.search_path}"},
        prepare=PREPARE[vendor],
        install=['install -D a.o "$DESTDIR/a.o"'],
        record_jobs=1,
        unsharded=[],
    )
    bundle, objects, sharded, plain = (tmp_path / name for name in "abcd")
    record_build(specs.RecordSpec(build, [bundle]))
    compile_shard(specs.ShardSpec(root, "package.yaml", bundle, objects))
    build_files(specs.BuildSpec(build, [objects], sharded))
    build_files(specs.BuildSpec(build, [], plain))
    assert sharded.read_bytes() == plain.read_bytes()
    assert bundle.stat().st_size < 1_000_000

import gzip
import hashlib
import importlib.machinery
import json
import random
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import packages
from verlforge.archive.entry import Entry
from verlforge.core.errors import UserError
from verlforge.oci.layer.pack import pack_packages
from verlforge.oci.layer.prune import Pruner
from verlforge.oci.layer.top import pack_top

SITE = "opt/conda/lib/python3.12/site-packages"


def outputs(folder, name):
    return {role: str(folder / f"{name}.{role}") for role in ("blob", "descriptor", "listing")}


def pack(folder, name, *files, **prune):
    spec = {
        "name": name,
        "outputs": outputs(folder, name),
        "packages": [{"name": file.name, "paths": [str(file)], "prune": prune} for file in files],
        "python": {},
        "used_patterns": str(folder / f"{name}.used"),
    }
    pack_packages(spec)
    return folder / f"{name}.blob"


def top(folder, *names, dpkg=(), **fields):
    parts = {"base": [], "system": names, "dpkg": dpkg, "python": []}
    spec = {
        "name": "top",
        "outputs": outputs(folder, "top"),
        "listings": {part: [str(folder / f"{n}.listing") for n in parts[part]] for part in parts},
        "used_patterns": [str(folder / f"{name}.used") for name in names],
        "stack_file": "stack.yaml",
        "files": {},
        "links": {},
        "workdir": "/",
        "search_path": "/bin",
        "prune_patterns": [],
    }
    pack_top(spec | fields)
    with tarfile.open(folder / "top.blob") as archive:
        return {member.name: member for member in archive}


@given(st.lists(st.sampled_from([0, 1, 511, 512, 32767, 32768, 1 << 20, 3_000_001]), max_size=3))
def test_any_reader_gets_the_files_and_the_digests_hold(tmp_path_factory, sizes):
    folder = tmp_path_factory.mktemp("layer")
    files = {f"{'é' * 60}/{n}": (b"%d" % n * size)[:size] for n, size in enumerate(sizes)}
    blob = pack(folder, "a", packages.wheel(folder, "a", files=files))
    with tarfile.open(blob) as archive:
        assert {name: archive.extractfile(f"{SITE}/{name}").read() for name in files} == files
    descriptor = json.loads((folder / "a.descriptor").read_text())
    compressed = blob.read_bytes()
    assert descriptor == {
        "name": "a",
        "size": len(compressed),
        "digest": "sha256:" + hashlib.sha256(compressed).hexdigest(),
        "diff_id": "sha256:" + hashlib.sha256(gzip.decompress(compressed)).hexdigest(),
    }


def test_a_large_files_deflate_stream_is_copied_as_it_is(tmp_path):
    content = bytes(random.Random(0).choices(b"abc", k=200_000))
    wheel = packages.wheel(tmp_path, "a", files={"big": content})
    with zipfile.ZipFile(wheel) as archive:
        stream = wheel.read_bytes()[30 + len("big") :][: archive.getinfo("big").compress_size]
    assert stream in pack(tmp_path, "a", wheel).read_bytes()


def test_python_uses_the_bytecode_until_the_source_is_edited(tmp_path, monkeypatch):
    wheel = packages.wheel(tmp_path, "a", files={"m.py": "x = 1", "old.py": "print 'py2'"})
    with tarfile.open(pack(tmp_path, "a", wheel)) as archive:
        archive.extractall(tmp_path / "root", filter="data")
    source = tmp_path / "root" / SITE / "m.py"
    assert [path.name for path in source.parent.glob("__pycache__/*")] == ["m.cpython-312.pyc"]
    loader = importlib.machinery.SourceFileLoader("m", str(source))
    monkeypatch.setattr(loader, "source_to_code", lambda *_, **__: pytest.fail("recompiled"))
    assert 1 in loader.get_code("m").co_consts
    monkeypatch.undo()
    source.write_text("x = 2")
    assert 2 in loader.get_code("m").co_consts


@pytest.mark.parametrize("one_layer", [True, False])
def test_two_owners_with_different_content_fail(tmp_path, one_layer):
    a = packages.wheel(tmp_path, "a", files={"shared.py": "1", "same.py": ""})
    b = packages.wheel(tmp_path, "b", files={"shared.py": "2", "same.py": ""})
    pack(tmp_path, "x", *([a, b] if one_layer else [a]))
    pack(tmp_path, "y", *([] if one_layer else [b]))
    with pytest.raises(UserError) as raised:
        top(tmp_path, "x", "y")
    assert raised.value.problem.splitlines()[1:] == [
        f"    /{SITE}/shared.py: {a.name} and {b.name}"
    ]


def test_pruning_settles_a_conflict(tmp_path):
    pack(tmp_path, "x", packages.wheel(tmp_path, "a", files={"t/x.py": "1"}))
    pack(tmp_path, "y", packages.wheel(tmp_path, "b", files={"t/x.py": "2"}), paths=[f"/{SITE}/t"])
    assert top(tmp_path, "x", "y", prune_patterns=[f"/{SITE}/t"])
    with tarfile.open(tmp_path / "y.blob") as layer:
        record = layer.extractfile(f"{SITE}/b-1.0.dist-info/RECORD").read()
    assert b"METADATA" in record and b"t/x.py" not in record


def test_a_folder_may_not_replace_a_link(tmp_path):
    pack(tmp_path, "x", packages.deb(tmp_path, "a", {"opt/r": packages.symlink("/usr")}))
    with pytest.raises(UserError, match=r"/opt/r: a_1_amd64\.deb and the stack"):
        top(tmp_path, "x", files={"/opt/r/file": ""})


def test_a_link_that_a_debs_script_made_is_neither_undone_nor_hidden(tmp_path):
    folder = {"type": tarfile.DIRTYPE, "mode": 0o1777}
    pack(tmp_path, "x", packages.deb(tmp_path, "a", {"var/lock": folder}))
    pack(tmp_path, "dpkg", packages.deb(tmp_path, "b", {"var/lock": packages.symlink("/run/lock")}))
    assert "var/lock" not in top(tmp_path, "x", dpkg=["dpkg"])
    with pytest.raises(UserError, match=r"files under /var/lock, which .* a link to /run/lock"):
        top(tmp_path, "x", dpkg=["dpkg"], files={"/var/lock/file": ""})


def test_a_prune_pattern_that_matches_nothing_fails(tmp_path):
    pack(tmp_path, "x", packages.wheel(tmp_path, "a"), paths=["/typo"])
    with pytest.raises(UserError, match="no file of its package matches /typo"):
        top(tmp_path, "x", prune_patterns=["/typo"])


def test_the_top_layer_keeps_tmp_open_to_all(tmp_path):
    folder = {"type": tarfile.DIRTYPE, "mode": 0o1777}
    pack(tmp_path, "x", packages.deb(tmp_path, "a", {"tmp": folder}))
    members = top(tmp_path, "x", files={"/tmp/run": "#!/bin/sh"}, workdir="/tmp")
    assert (members["tmp"].mode, members["tmp/run"].mode) == (0o1777, 0o755)


@pytest.mark.parametrize(
    ("path", "kept"),
    [
        ("k/Kernels.so-000-gfx942.hsaco", True),
        ("k/gfx942130.db.txt", True),
        ("k/lib_gfx90a_gfx942.co", True),
        ("k/vmwgfx_drm.h", True),
        ("k/flatmm_32x512_gfx9_1x4.inc", True),
        ("k/TensileLibrary_fallback.dat", True),
        ("elsewhere/gfx90a.bc", True),
        ("k/Kernels.so-000-gfx90a-xnack+.hsaco", False),
        ("k/gfx1030_36.db", False),
        ("k/gfx950/kernel.co", False),
    ],
)
def test_only_other_architectures_kernels_are_pruned(path, kept):
    pruner = Pruner(other_architectures_in=["/k"], architectures=["gfx942"])
    assert bool(list(pruner.kept([Entry(path)]))) == kept

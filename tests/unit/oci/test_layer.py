import gzip
import hashlib
import importlib.machinery
import json
import random
import tarfile
import zipfile
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import packages
from verlforge.archive.entry import Entry
from verlforge.archive.python_layout import PythonLayout
from verlforge.core.errors import UserError
from verlforge.core.host.settings import HostSettings
from verlforge.oci.layer import base
from verlforge.oci.layer.check import check_layers
from verlforge.oci.layer.pack import pack_packages
from verlforge.oci.layer.prune import Pruner
from verlforge.oci.layer.top import pack_top
from verlforge.plan.image_specs import (
    CheckSpec,
    LayerOutputs,
    Listings,
    Package,
    PackagesSpec,
    Prune,
    TopSpec,
    WhiteoutsSpec,
)
from verlforge.sandbox.base_image import BaseImage

SITE = "opt/conda/lib/python3.12/site-packages"


@pytest.fixture(autouse=True, scope="module")
def own_cache(tmp_path_factory):
    settings = HostSettings(str(tmp_path_factory.mktemp("cache")))
    with mock.patch("verlforge.oci.layer.pack.load_settings", lambda: settings):
        yield


def outputs(folder, name):
    return LayerOutputs(*(folder / f"{name}.{role}" for role in ("blob", "descriptor", "listing")))


def pack(folder, name, *files, **prune):
    members = [Package(file.name, [file], Prune(**prune)) for file in files]
    used = folder / f"{name}.used"
    pack_packages(PackagesSpec(name, outputs(folder, name), members, PythonLayout(), used))
    return folder / f"{name}.blob"


def top(folder, *system, dpkg=(), python=(), on_base=False, prune_patterns=(), **fields):
    """Packs the top layer and checks all layers. It returns the top layer's members."""
    parts = [["base"] * on_base, ["replaced"] * on_base, system, dpkg, python]
    listings = Listings(*([folder / f"{name}.listing" for name in part] for part in parts))
    fields = {"files": {}, "links": {}, "workdir": "/", "search_path": "/bin"} | fields
    pack_top(TopSpec("top", outputs(folder, "top"), listings, **fields))
    used = [folder / f"{name}.used" for name in system]
    listing, checked = folder / "top.listing", folder / "checked"
    check_layers(CheckSpec(listings, listing, used, prune_patterns, "stack.yaml", checked))
    assert checked.read_bytes() == b""
    with tarfile.open(folder / "top.blob") as archive:
        return {member.name: member for member in archive}


@given(st.lists(st.sampled_from([0, 1, 511, 512, 8191, 8192, 1 << 20, 3_000_001]), max_size=3))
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
    monkeypatch.setattr("sys.pycache_prefix", None)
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


@pytest.mark.parametrize("name", ['a", ', 'a", "file", "b', "a\\", "é", ", "])
def test_a_path_of_any_spelling_is_found_in_a_listing(tmp_path, name):
    pack(tmp_path, "x", packages.deb(tmp_path, "a", {name: b"1", "link": packages.symlink(name)}))
    with pytest.raises(UserError, match="must be a folder"):
        top(tmp_path, "x", workdir="/link/below")
    pack(tmp_path, "y", packages.deb(tmp_path, "b", {name: packages.symlink("elsewhere")}))
    with pytest.raises(UserError, match="two packages own one path"):
        top(tmp_path, "x", "y")


def test_pruning_settles_a_conflict(tmp_path):
    pack(tmp_path, "x", packages.wheel(tmp_path, "a", files={"t/x.py": "1"}))
    pack(tmp_path, "y", packages.wheel(tmp_path, "b", files={"t/x.py": "2"}), paths=[f"/{SITE}/t"])
    assert top(tmp_path, "x", "y", prune_patterns=[f"/{SITE}/t"])
    with tarfile.open(tmp_path / "y.blob") as layer:
        record = layer.extractfile(f"{SITE}/b-1.0.dist-info/RECORD").read()
    assert b"METADATA" in record and b"t/x.py" not in record


def test_a_folder_may_not_replace_a_link(tmp_path):
    pack(tmp_path, "x", packages.deb(tmp_path, "a", {"opt/r": packages.symlink("/usr")}))
    pack(tmp_path, "y", packages.deb(tmp_path, "b", {"opt/r/file": b""}))
    with pytest.raises(UserError, match=r"/opt/r: a_1_amd64\.deb and b_1_amd64\.deb"):
        top(tmp_path, "x", "y")


def test_a_link_that_a_debs_script_made_is_neither_undone_nor_hidden(tmp_path):
    folder = {"type": tarfile.DIRTYPE, "mode": 0o1777}
    pack(tmp_path, "x", packages.deb(tmp_path, "a", {"var/lock": folder}))
    pack(tmp_path, "dpkg", packages.deb(tmp_path, "b", {"var/lock": packages.symlink("/run/lock")}))
    assert "var/lock" not in top(tmp_path, "x", dpkg=["dpkg"])
    assert "run/lock/file" in top(tmp_path, "x", dpkg=["dpkg"], files={"/var/lock/file": ""})
    pack(tmp_path, "y", packages.deb(tmp_path, "c", {"var/lock/file": b""}))
    with pytest.raises(UserError, match=r"files under /var/lock, which .* a link to /run/lock"):
        top(tmp_path, "x", dpkg=["dpkg"], python=["y"])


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
    pruner = Pruner(Prune(other_architectures_in=["/k"], architectures=["gfx942"]))
    assert bool(list(pruner.kept([Entry(path)]))) == kept


@pytest.mark.parametrize(
    ("name", "keepers"),
    [
        ("gemm_sm90a.cubin", ["sm_90", "sm_90a"]),
        ("sm_80/gemm.so", ["sm_86"]),
        ("fmhaSm100fKernel.cubin", ["sm_100", "sm_103"]),
        ("gemm_sm120.cubin", ["sm_120"]),
        ("gemm_sm90_sm100.cubin", ["sm_90", "sm_90a", "sm_100", "sm_103"]),
        ("gfx942.co", []),
        ("plasm100_Small16.cubin", ["sm_86", "sm_90", "sm_90a", "sm_100", "sm_103", "sm_120"]),
    ],
)
def test_nvidias_kernels_stay_for_every_gpu_of_their_major_version(name, keepers):
    def keeps(gpu):
        pruner = Pruner(Prune(other_architectures_in=["/k"], architectures=[gpu]))
        return list(pruner.kept([Entry(f"k/{name}")]))

    gpus = ["sm_86", "sm_90", "sm_90a", "sm_100", "sm_103", "sm_120"]
    assert list(filter(keeps, gpus)) == keepers


def folder_of(mode, uid=0, gid=0):
    return {"type": tarfile.DIRTYPE, "mode": mode, "uid": uid, "gid": gid}


def folders_in(members):
    return {name: (m.mode, m.uid, m.gid) for name, m in members.items() if m.isdir()}


@pytest.fixture
def read_base(tmp_path, monkeypatch):
    monkeypatch.setattr(base, "load_settings", lambda: HostSettings(str(tmp_path / "cache")))

    def read_base(*layers, replaced=()):
        blobs = [tmp_path / f"{number}.tar.gz" for number in range(len(layers))]
        for blob, layer in zip(blobs, layers, strict=True):
            blob.write_bytes(packages.tar(layer, "gz"))
        image = BaseImage(tmp_path / "config", blobs, list(replaced))
        written, listing = outputs(tmp_path, "replaced"), tmp_path / "base.listing"
        base.pack_whiteouts(WhiteoutsSpec("replaced", written, image, PythonLayout(), listing))

    return read_base


@pytest.mark.parametrize("mode", [0o700, 0o755, 0o2770, 0o555])
@pytest.mark.parametrize("writer", ["system", "dpkg", "python", "files", "links", "workdir", "cwd"])
def test_a_base_images_folders_keep_their_mode_and_owner(tmp_path, read_base, writer, mode):
    read_base(
        {"home": folder_of(0o711, 0, 5), "home/app": folder_of(0o777), "srv": folder_of(0o700, 9)},
        {"home/app": folder_of(mode, 1000, 100)},
    )
    pack(tmp_path, "x", packages.deb(tmp_path, "a", {"home/app": folder_of(0o1777)}))
    fields = {
        "system": {},
        "dpkg": {"dpkg": ["x"]},
        "python": {"python": ["x"]},
        "files": {"files": {"/home/app/a/b": ""}},
        "links": {"links": {"/home/app/a": "/usr"}},
        "workdir": {"workdir": "/home/app/work"},
        "cwd": {"workdir": "/home/app"},
    }[writer]
    folders = folders_in(top(tmp_path, *["x"] * (writer == "system"), on_base=True, **fields))
    assert (folders["home"], folders["home/app"]) == ((0o711, 0, 5), (mode, 1000, 100))
    assert "srv" not in folders


def test_whiteouts_neither_reset_a_base_images_folder_nor_bring_one_back(tmp_path, read_base):
    read_base(
        {
            SITE: folder_of(0o775, 1000, 100),
            f"{SITE}/a": folder_of(0o700, 1000, 100),
            f"{SITE}/a/m.py": b"",
            f"{SITE}/a-0.dist-info/RECORD": b"a/m.py,,",
        },
        replaced=["a"],
    )
    assert folders_in(top(tmp_path, on_base=True))[SITE] == (0o775, 1000, 100)
    pack(tmp_path, "x", packages.wheel(tmp_path, "a", files={"a/m.py": ""}))
    assert f"{SITE}/a" not in top(tmp_path, python=["x"], on_base=True)


def test_a_link_may_replace_a_base_images_folder(tmp_path, read_base):
    read_base({"data": folder_of(0o700, 1000), "lock": folder_of(0o1777)})
    pack(tmp_path, "x", packages.deb(tmp_path, "a", {"lock": packages.symlink("/run/lock")}))
    members = top(tmp_path, dpkg=["x"], on_base=True, links={"/data": "/mnt"})
    assert members["data"].linkname == "/mnt" and "lock" not in members


def test_a_folder_may_not_replace_a_base_images_link(tmp_path, read_base):
    read_base({"bin": folder_of(0o755)}, dict.fromkeys(["bin", "b"], packages.symlink("usr/bin")))
    assert "usr/bin/tool" in top(tmp_path, on_base=True, files={"/bin/tool": ""})
    pack(tmp_path, "x", packages.deb(tmp_path, "a", {"b/tool": b""}))
    with pytest.raises(UserError, match="files under /b, which the base made a link to usr/bin"):
        top(tmp_path, "x", on_base=True)


@pytest.fixture
def merged_usr(tmp_path):
    files = {
        "usr/bin/ls": b"",
        "bin": packages.symlink("usr/bin"),
        "loop": packages.symlink("loop"),
    }
    pack(tmp_path, "x", packages.deb(tmp_path, "a", files))


def test_files_links_and_the_workdir_follow_links(tmp_path, merged_usr):
    files, links = {"/bin/tool": "", "/data/a": ""}, {"/bin/t": "tool", "/data": "/mnt"}
    members = top(tmp_path, "x", files=files, links=links, workdir="/data/work")
    assert {"usr/bin/tool", "usr/bin/t", "mnt/a", "mnt/work"} <= members.keys()
    assert "bin" not in members and members["data"].issym()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"workdir": "/bin/ls"},
            "s.yaml:3: /usr/bin/ls must be a folder, but it is a file from a_1",
        ),
        ({"workdir": "/a/b", "files": {"/a": ""}}, "s.yaml:3: /a must be a folder"),
        ({"files": {"/bin/ls/x": ""}}, "/usr/bin/ls must be a folder"),
        ({"files": {"/usr": ""}}, "/usr is a folder of the image"),
        (
            {"files": {"/bin/a": ""}, "links": {"/usr/bin/a": "b"}},
            "s.yaml:4: /usr/bin/a is also set",
        ),
        ({"files": {"/loop/a": ""}}, "make a loop"),
    ],
)
def test_a_path_that_cannot_be_what_the_stack_says_is_refused(
    tmp_path, merged_usr, fields, message
):
    with pytest.raises(UserError, match=message):
        top(tmp_path, "x", positions={"workdir": "s.yaml:3", "/bin/a": "s.yaml:4"}, **fields)

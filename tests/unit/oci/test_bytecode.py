"""A layer's bytes depend neither on the bytecode cache nor on which process compiled what."""

import marshal
import os
import random
import signal
import tarfile
import zlib

import pytest

from support import packages
from verlforge.archive.python_layout import PythonLayout
from verlforge.core.errors import UserError
from verlforge.core.host.settings import HostSettings
from verlforge.oci.layer import bytecode, compiler, pack
from verlforge.oci.layer.listing import read_listing
from verlforge.oci.layer.writer import OWN_MEMBER_BYTES
from verlforge.plan.image_specs import LayerOutputs, Package, PackagesSpec, Prune

# marshal notes whether a string is interned, and the first has as names what the others quote.
FILES = {"a/0.py": "from os import *\né = 1\n", "a/old.py": "print 'py2'", "a/empty.py": ""}
FILES |= {f"a/m{number}.py": f"x = 'é', '*', {number}, {{'a', 'b c'}}\n" for number in range(30)}
FILES["a/large.py"] = "".join(f"def f{number}(): ...\n" for number in range(200))


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Gives the layer's bytes, and the names of the modules that were compiled for it."""
    monkeypatch.setattr(bytecode, "_BATCH_BYTES", 2000)
    monkeypatch.setattr(bytecode, "_BATCHES_AHEAD", 2)
    compiled, log = compiler._compiled, tmp_path / "compiled"

    def logged(module):
        with log.open("a") as names:
            print(os.path.basename(module.path), file=names)
        return compiled(module)

    monkeypatch.setattr(compiler, "_compiled", logged)

    def build(files, cache="cache", version="1"):
        monkeypatch.setattr(pack, "load_settings", lambda: HostSettings(str(tmp_path / cache)))
        log.write_text("")
        package = Package(f"a {version}", [packages.wheel(tmp_path, "a", version, files)], Prune())
        outputs = LayerOutputs(*(tmp_path / role for role in ("blob", "descriptor", "listing")))
        pack.pack_packages(PackagesSpec("a", outputs, [package], PythonLayout(), tmp_path / "used"))
        return outputs.blob.read_bytes(), sorted(log.read_text().split())

    return build


def test_a_new_version_compiles_only_what_changed(build):
    assert len(build(FILES)[1]) == len(FILES)
    changed = FILES | {"a/m7.py": "x = 'é'\n", "a/moved.py": FILES["a/m8.py"]}
    warm, compiled = build(changed, version="2")
    assert compiled == ["m7.py", "moved.py"]
    assert warm == build(changed, cache="empty", version="2")[0]


@pytest.mark.parametrize("cores", [1, 5])
def test_the_number_of_cores_changes_no_byte(build, monkeypatch, cores):
    usual = build(FILES)[0]
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
    assert build(FILES, cache="empty")[0] == usual


def test_every_module_that_compiles_gets_its_own_bytecode(build, tmp_path):
    build(FILES)
    with tarfile.open(tmp_path / "blob") as layer:
        codes = [marshal.loads(layer.extractfile(m).read()[16:]) for m in layer if ".pyc" in m.name]
    names = [code.co_filename.partition("site-packages/")[2] for code in codes]
    assert sorted(names) == sorted(FILES.keys() - {"a/old.py"})


def test_the_file_list_has_the_size_and_checksum_of_all_bytecode(build, tmp_path):
    build(FILES)
    with tarfile.open(tmp_path / "blob") as layer:
        found = {m.name: layer.extractfile(m).read() for m in layer if ".pyc" in m.name}
    listed = {e.path: e.content for e in read_listing(tmp_path / "listing") if e.path in found}
    assert listed == {path: f"{len(b)}:{zlib.crc32(b):08x}" for path, b in found.items()}
    assert min(map(len, found.values())) < OWN_MEMBER_BYTES < max(map(len, found.values()))


@pytest.mark.parametrize("seed", range(12))
def test_a_damaged_cache_changes_no_byte(build, tmp_path, seed):
    sound, numbers = build(FILES)[0], random.Random(seed)
    [file] = (tmp_path / "cache/bytecode").iterdir()
    content = bytearray(file.read_bytes())
    at = numbers.randrange(len(content))
    content[at] ^= 1 << numbers.randrange(8)
    file.write_bytes(content if seed % 4 else content[:at])
    layer, compiled = build(FILES)
    assert layer == sound and compiled
    assert build(FILES) == (sound, [])


def test_a_killed_compiler_is_reported_and_leaves_no_litter(build, monkeypatch, tmp_path):
    monkeypatch.setattr(compiler, "_compiled", lambda _: os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(UserError, match="was killed"):
        build(FILES)
    assert [file.stat().st_size for file in (tmp_path / "cache/bytecode").iterdir()] == [0]

"""Archives that try to leave their root, to exhaust the machine, or are simply damaged."""

import gzip
import io
import json
import struct
import tarfile
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import packages
from verlforge.archive import limits
from verlforge.archive.layers import LayerStacker
from verlforge.archive.package import package_entries, reading, source_entries
from verlforge.archive.python_layout import PythonLayout
from verlforge.archive.tree import TreeWriter
from verlforge.core.errors import UserError
from verlforge.oci.layer.writer import writing_layer
from verlforge.plan.image_specs import LayerOutputs

UP = "../" * 12


def archive(name):
    def make(folder, _, files):
        (folder / name).write_bytes(packages.tar(files, "gz"))
        return folder / name

    return make


def zipped_source(folder, name, files):
    return packages.wheel(folder, name, files=files).rename(folder / "source.zip")


def wheel(folder, name, files):
    return packages.wheel(folder, name, files=files)


TARS = [packages.deb, packages.conda, archive("source.tar.gz"), archive("layer.tar.gz")]
ALL = [*TARS, wheel, zipped_source]


def entries_of(package):
    is_source = package.name.startswith("source")
    return source_entries(package, "src") if is_source else package_entries(package, PythonLayout())


def unpack(package):
    root = package.parent / "root"
    with reading(package):
        if package.name.startswith("layer"):
            LayerStacker(root).stack(entries_of(package))
        else:
            TreeWriter(root).write(entries_of(package))


def pack(package):
    outputs = LayerOutputs(*map(package.with_name, ("blob", "descriptor", "listing")))
    with writing_layer("a", outputs) as layer, reading(package):
        layer.add(entries_of(package), "a")


def refused(package, cause, work=unpack):
    with pytest.raises(UserError, match=f"{package.name} cannot be unpacked: .*{cause}"):
        work(package)


@pytest.fixture
def outside(tmp_path_factory):
    """A folder that must stay as it is."""
    folder = tmp_path_factory.mktemp("outside")
    (folder / "kept").write_text("kept")
    yield folder
    assert {file.name: file.read_text() for file in folder.iterdir()} == {"kept": "kept"}
    assert (folder / "kept").stat().st_nlink == 1


@pytest.mark.parametrize("work", [unpack, pack])
@pytest.mark.parametrize("make", ALL)
def test_dots_are_refused(tmp_path, outside, make, work):
    refused(make(tmp_path, "a", {f"top/{UP}{outside}/kept": b"x"}), "leads outside", work)


@pytest.mark.parametrize("make", ALL)
def test_an_absolute_path_stays_inside(tmp_path, outside, make):
    unpack(make(tmp_path, "a", {f"{outside}/kept": b"x"}))
    assert [file.read_text() for file in (tmp_path / "root").rglob("kept")] == ["x"]


@pytest.mark.parametrize("make", TARS)
@pytest.mark.parametrize("attack", ["through", "onto", "hard", "hard through"])
def test_no_link_leads_a_write_outside(tmp_path, outside, make, attack):
    def hard(target):
        return {"type": tarfile.LNKTYPE, "linkname": target}

    folder, file = packages.symlink(str(outside)), packages.symlink(f"{outside}/kept")
    files = {
        "through": {"top/a": folder, "top/a/kept": b"x"},
        "onto": {"top/a": file, "./top/a": b"x"},
        "hard": {"top/a": hard(f"{outside}/kept"), "./top/a": b"x"},
        "hard through": {"top/b": folder, "top/a": hard("top/b/kept"), "./top/a": b"x"},
    }[attack]
    package = make(tmp_path, "a", files)
    if attack == "onto":
        unpack(package)  # The later entry takes the link's place.
    else:
        refused(package, "link")


@pytest.mark.parametrize("work", [unpack, pack])
def test_metadata_names_no_path_outside(tmp_path, work):
    noarch = {"type": "python", "entry_points": [f"{UP}x = a:b"]}
    scripts = {"a-1.0.dist-info/entry_points.txt": f"[console_scripts]\n{UP}x = a:b"}
    refused(packages.conda(tmp_path, "a", {}, noarch=noarch), "leads out", work)
    refused(wheel(tmp_path, "a", scripts), "leads out", work)
    control = packages.tar({"./control": f"Package: {UP}x\n".encode()})
    head = f"{'control.tar':16}{0:<12}{0:<6}{0:<6}{644:<8}{len(control):<10}`\n".encode()
    deb = packages.deb(tmp_path, "a", {})
    deb.write_bytes(b"!<arch>\n" + head + control + deb.read_bytes()[8:])
    refused(deb, "leads out", work)


def test_a_package_cannot_hide_files_of_lower_layers(tmp_path):
    refused(packages.deb(tmp_path, "a", {"etc/.wh.passwd": b""}), "would hide", pack)


@pytest.mark.parametrize("name", ["n" * 256, "d/" * 200 + "f", "/".join(["n" * 200] * 11)])
@pytest.mark.parametrize("make", ALL)
def test_a_path_that_linux_cannot_hold_is_refused(tmp_path, make, name):
    refused(make(tmp_path, "a", {f"top/{name}": b""}), "too long, too deep")


def claiming(folder, size, kind=tarfile.REGTYPE):
    """A header alone, so a refusal shows that no content was waited for."""
    info = tarfile.TarInfo("top/huge")
    info.size, info.type = size, kind
    (folder / "layer.tar.gz").write_bytes(gzip.compress(info.tobuf(tarfile.GNU_FORMAT)))
    return folder / "layer.tar.gz"


def test_sizes_are_refused_as_declared(tmp_path):
    refused(claiming(tmp_path, limits.MAX_BYTES + 1), "over 256 GB")
    refused(claiming(tmp_path, limits.RATIO_APPLIES_FROM + 1), "over 200 times its own size")
    for kind in (tarfile.XHDTYPE, tarfile.GNUTYPE_LONGNAME):
        refused(claiming(tmp_path, 1 << 32, kind), "a header claims")


def with_size(package, member, size):
    """Changes the size that a zip's directory declares."""
    content = package.read_bytes()
    at = content.rindex(member.encode()) - 22
    package.write_bytes(content[:at] + struct.pack("<I", size) + content[at + 4 :])
    return package


def test_a_wheel_is_held_to_the_sizes_that_it_declares(tmp_path):
    package = wheel(tmp_path, "a", {f"bomb{n}": bytes(1 << 22) for n in range(5)})
    refused(with_size(package, "bomb0", 10), "bomb0 is damaged")
    assert [file.stat().st_size for file in tmp_path.rglob("bomb0")] == [0]
    refused(with_size(package, "a-1.0.dist-info/RECORD", 10**9), "must be read whole")
    for number in range(5):
        with_size(package, f"bomb{number}", 4 * 10**9)
    refused(package, "times its own size")


@pytest.mark.parametrize("make", ALL)
def test_entries_are_counted(tmp_path, monkeypatch, make):
    monkeypatch.setattr(limits, "MAX_ENTRIES", 20)
    refused(make(tmp_path, "a", {f"top/{n}": b"" for n in range(21)}), "over 20 entries")


def test_real_sizes_are_within_the_limits():
    allowance = limits.Allowance(10**7)
    allowance.take(10 * 10**9)
    with pytest.raises(limits.MalformedPackageError):
        allowance.take(10 * 10**9)


def survives(package):
    """Either it unpacks or its error names it."""
    try:
        unpack(package)
        pack(package)
    except UserError as error:
        assert str(error).startswith(f"{package.name} cannot be unpacked")


DAMAGE = st.lists(st.tuples(st.integers(0, 1 << 16), st.integers(0, 255)), min_size=1, max_size=4)


def damaged(content, damage):
    content = bytearray(content)
    for position, value in damage:
        content[position * 7919 % len(content)] = value
    return content


@pytest.mark.parametrize("make", ALL)
@settings(max_examples=200)
@given(DAMAGE)
def test_no_damaged_byte_gives_a_traceback(tmp_path_factory, make, damage):
    package = make(tmp_path_factory.mktemp("fuzz"), "a", {"top/a.py": b"x = 1\n" * 50})
    package.write_bytes(damaged(package.read_bytes(), damage))
    survives(package)


@settings(max_examples=200)
@given(DAMAGE)
def test_no_damaged_tar_header_gives_a_traceback(tmp_path_factory, damage):
    fields = {"pax_headers": {"size": "1", "path": "top/\u00e9", "uid": "7"}, "content": b"x"}
    content = packages.tar({"top/a": fields, "top/b": packages.symlink("a" * 200)})
    content = damaged(content[:3584], damage)
    for start in (0, 1024, 2048, 3072):  # With a wrong checksum, nothing else would be read.
        content[start + 148 : start + 156] = b" " * 8
        content[start + 148 : start + 156] = b"%06o\0 " % sum(content[start : start + 512])
    (package := tmp_path_factory.mktemp("fuzz") / "source.tar").write_bytes(content + bytes(1024))
    survives(package)


TEXT = st.lists(st.sampled_from([*'\n=:,"/.[] \xe9', "a", "[console_scripts]\n"])).map("".join)
JSON = st.recursive(
    st.none() | st.integers() | TEXT,
    lambda inner: (
        st.lists(inner)
        | st.dictionaries(st.sampled_from(["paths", "_path", "noarch", "entry_points"]), inner)
    ),
    max_leaves=5,
)


@given(st.sampled_from(["entry_points.txt", "RECORD"]), TEXT)
def test_no_wheel_metadata_gives_a_traceback(tmp_path_factory, name, text):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for member, content in ({"RECORD": ""} | {name: text}).items():
            zipped.writestr(f"a-1.dist-info/{member}", content)
    (package := tmp_path_factory.mktemp("fuzz") / "a.whl").write_bytes(buffer.getvalue())
    survives(package)


@given(st.sampled_from(["index", "paths", "link"]), JSON)
def test_no_conda_metadata_gives_a_traceback(tmp_path_factory, name, document):
    info = {"index": {"name": "a", "version": "1", "build": "0"}, name: document}
    files = {f"info/{key}.json": json.dumps(value).encode() for key, value in info.items()}
    package = tmp_path_factory.mktemp("fuzz") / "a.tar.bz2"
    package.write_bytes(packages.tar({**files, "lib/a": b""}, "bz2"))
    survives(package)

"""AMD's target ids, ELF flags and kpack archives, in files that the tests write."""

import contextlib
import struct
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pip._vendor import msgpack

from verlforge.audit.amd_targets import id_in_header, ids_in, runs_on
from verlforge.audit.device_code import UnreadableCodeError, hip_targets
from verlforge.audit.files import Files
from verlforge.audit.finding import Finding, Note
from verlforge.audit.gpu_code import check_gpu_code
from verlforge.audit.kpack import parse_reference, read_archive
from verlforge.audit.packages import Packages

ANY, XNACK_OFF, XNACK_ON, ECC_OFF = 0x54C, 0x64C, 0x74C, 0x94C  # The flags for gfx942.


def code_object(flags, version=3):
    return struct.pack("<8sB7xHH28xI12x", b"\x7fELF\x02\x01\x01\x40", version, 3, 224, flags)


def bundle(*ids):
    entries = (struct.pack("<QQQ", 0, 1, len(name)) + name.encode() for name in ids)
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(ids)) + b"".join(entries)


def library(section, content):
    """A shared library for x86-64 that has only this section."""
    names = b"\0.shstrtab\0" + section.encode() + b"\0"
    table = 64 + len(names) + len(content)
    fields = (3, 62, 1, 0, 0, table, 0, 64, 0, 0, 64, 3, 1)
    header = struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\x02\x01\x01", *fields)
    rows = [(0, 0, 0, 0), (1, 3, 64, len(names)), (11, 1, 64 + len(names), len(content))]
    return header + names + content + b"".join(struct.pack("<II16xQQ24x", *row) for row in rows)


def split_library(*paths):
    reference = msgpack.packb({"kernel_name": "lib/libk.so", "kpack_search_paths": paths})
    return library(".rocm_kpack_ref", reference + bytes(5))


def archive(*targets, name="lib/libk.so#0", version=1):
    kernels = {target: {"type": "hsaco", "ordinal": n} for n, target in enumerate(targets)}
    table = {"format_version": 1, "gfx_arches": targets, "toc": {name: kernels}}
    return struct.pack("<4sIQ48x", b"KPAK", version, 64) + msgpack.packb(table)


@pytest.fixture
def results(tmp_path):
    def results(contents, kind=Finding, **env):
        for path, content in contents.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_bytes(content)
        files = Files([tmp_path])
        subject = SimpleNamespace(
            image=SimpleNamespace(files=files, env=env),
            packages=Packages(files, None),
            vendor="rocm",
            architectures=["gfx942"],
        )
        return [each for each in check_gpu_code(subject) if isinstance(each, kind) and each.package]

    return results


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("hipv4-amdgcn-amd-amdhsa--gfx942", "gfx942"),
        ("hip-amdgcn-amd-amdhsa-gfx906", "gfx906"),
        ("hip-amdgcn-amd-amdhsa-unknown-gfx906", "gfx906"),
        ("hip-amdgcn-amd-amdhsa-unknown-gfx90a:xnack-:sramecc+", "gfx90a:sramecc+:xnack-"),
        ("hipv4-amdgcn-amd-amdhsa--gfx9-4-generic:xnack+", "gfx9-4-generic:xnack+"),
        ("hip-spirv64-amd-amdhsa-unknown-amdgcnspirv", "amdgcnspirv"),
        ("Kernels.so-000-gfx90a-xnack-.hsaco", "gfx90a:xnack-"),
        ("k_gfx942_sramecc+_xnack+.co", "gfx942:sramecc+:xnack+"),
    ],
)
def test_ids_are_read_in_each_spelling(text, target):
    data = bundle("host-x86_64-unknown-linux-gnu-", text)
    assert ids_in(text) == hip_targets(data, range(len(data))) == {target}


@pytest.mark.parametrize(
    ("target", "gpu", "by_default", "with_xnack"),
    [
        ("gfx942", "gfx942", True, True),
        ("gfx942:xnack+", "gfx942", False, True),
        ("gfx942:sramecc+:xnack-", "gfx942", True, False),
        ("gfx942:sramecc-", "gfx942", False, False),
        ("gfx9-4-generic:xnack+", "gfx950", False, True),
        ("gfx906:sramecc-", "gfx906", True, True),
        ("gfx90a:xnack-", "gfx942", False, False),
    ],
)
def test_features_must_be_the_gpus(target, gpu, by_default, with_xnack):
    assert (runs_on(target, gpu), runs_on(target, gpu, xnack=True)) == (by_default, with_xnack)


def test_flags_name_the_processor_and_its_features():
    found = [id_in_header(code_object(flags)) for flags in (ANY, XNACK_OFF, ECC_OFF, 0xFF)]
    assert found == ["gfx942", "gfx942:xnack-", "gfx942:sramecc-", ""]
    assert id_in_header(code_object(0x32F, version=1)) == "gfx906"


def test_a_library_for_xnack_alone_needs_the_variable(results):
    files = {"libk.so": library(".hip_fatbin", bundle("hip-amdgcn-amd-amdhsa--gfx942:xnack+"))}
    [finding] = results(files)
    assert finding.cause == "it has no code for gfx942, only for gfx942:xnack+"
    assert "HSA_XNACK=1" in finding.fix
    assert results(files, HSA_XNACK="1") == []


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("k-gfx942-xnack+.hsaco", b""),
        ("k-gfx942-xnack+.hsaco", code_object(ANY)),
        ("k-gfx942.hsaco", code_object(XNACK_ON)),
        ("k-gfx942.hsaco", bundle("hip-amdgcn-amd-amdhsa--gfx942:xnack+")),
    ],
)
def test_kernel_files_for_xnack_alone_are_found(results, name, content):
    [finding] = results({f"k/{name}": content, "k/table_gfx942.dat": b""})
    assert finding.cause == "it has no kernels for gfx942; it came with gfx942:xnack+"
    assert results({"k/k-gfx942-xnack-.hsaco": code_object(XNACK_OFF)}) == []


def test_a_loose_code_object_for_another_gpu_is_only_a_warning(results):
    assert [each.doubtful for each in results({"k/a.hsaco": code_object(0x53F)})] == [True]
    assert [each.doubtful for each in results({"k/a.hsaco": code_object(XNACK_ON)})] == [False]
    assert results({"k/a.hsaco": code_object(ANY)}) == []


def test_folders_of_loose_code_objects_side_by_side_get_one_warning(results):
    paths = ["k/one/a.hsaco", "k/two/a.hsaco", "far/alone/a.hsaco"]
    found = results(dict.fromkeys(paths, code_object(0x53F)))
    assert sorted(each.file for each in found) == ["/far/alone", "/k"]


SPLIT = {"lib/libk.so.1": split_library("../.kpack/k_@GFXARCH@.kpack")}


@pytest.mark.parametrize(
    ("archives", "ending"),
    [
        ({}, "(/.kpack/k_*.kpack)"),
        ({"k_gfx90a": archive("gfx90a")}, "only for gfx90a"),
        ({"k_gfx942": archive("gfx942:xnack+")}, "only for gfx942:xnack+"),
        ({"k_gfx942:xnack+": archive("gfx942")}, "only for gfx942:xnack+"),
        ({"k_gfx942": archive("gfx942", name="lib/libother.so#0")}, ".kpack)"),
        ({"k_gfx942": archive("gfx942")[:-9]}, "k_gfx942.kpack is damaged"),
    ],
)
def test_a_split_library_needs_its_own_code_in_an_archive(results, archives, ending):
    [finding] = results(SPLIT | {f".kpack/{name}.kpack": data for name, data in archives.items()})
    assert finding.file == "/lib/libk.so.1" and finding.cause.endswith(ending)
    assert finding.cause.startswith("it has no code for gfx942 in its kpack archives")
    assert results({".kpack/k_gfx942.kpack": archive("gfx942")}) == []


def test_archives_are_found_by_a_plain_path_or_a_variable(results):
    files = {"lib/libk.so": split_library("k.kpack"), "far/k.kpack": archive("gfx942")}
    assert len(results(files)) == 1
    assert results(files, ROCM_KPACK_PATH_PREFIX="/far/k.kpack") == []
    assert results({"lib/k.kpack": archive("gfx942", name="lib/libk.so")}) == []
    assert len(results({}, ROCM_KPACK_PATH="/none.kpack")) == 1


def test_an_archive_that_no_library_names_is_read_too(results):
    [finding] = results({".kpack/k-gfx110X.kpack": archive("gfx1100", "gfx1101")})
    assert finding.cause == "it has no kernels for gfx942; it came with gfx1100, gfx1101"
    assert not finding.doubtful


def test_a_later_format_is_noted_and_not_judged(results):
    files = SPLIT | {".kpack/k_gfx942.kpack": archive("gfx942", version=2)}
    assert results(files) == []
    assert "version 2 of the kpack format" in results(files, Note)[0].text


VALUES = st.recursive(
    st.none() | st.integers(0, 9) | st.sampled_from(["gfx942", b"x"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["toc", "kernel_name", "kpack_search_paths"]), inner)
    ),
)


@given(VALUES.map(msgpack.packb) | st.binary(max_size=40), st.sampled_from([16, 17, 2**64 - 1]))
def test_damage_never_crashes_the_readers(tmp_path_factory, data, start):
    file = tmp_path_factory.getbasetemp() / "damaged.kpack"
    file.write_bytes(struct.pack("<4sIQ", b"KPAK", 1, start) + data)
    with contextlib.suppress(UnreadableCodeError):
        assert all(isinstance(name, str) for name in read_archive(file))
    with contextlib.suppress(UnreadableCodeError):
        assert isinstance(parse_reference(data)[0], str)
    assert id_in_header(data * 2) == ""

"""Our layers against two independent readers: Python's tarfile and GNU tar."""

import hashlib
import random
import subprocess
import tarfile
import zipfile

from hypothesis import given
from hypothesis import strategies as st

from verlforge.archive.package import package_entries
from verlforge.archive.python_layout import PythonLayout
from verlforge.oci.layer.writer import writing_layer
from verlforge.plan.image_specs import LayerOutputs

SITE = "opt/conda/lib/python3.12/site-packages"
PLACES = {
    "a": f"{SITE}/a",
    "a-1.data/purelib": SITE,
    "a-1.data/platlib": SITE,
    "a-1.data/data": "opt/conda",
    "a-1.data/scripts": "opt/conda/bin",
    "a-1.data/headers": "opt/conda/include/python3.12/a",
}
NAMES = st.lists(
    st.sampled_from(["x", "two words", "\u00e9" * 100, "\u65e5\u672c", "n" * 99, "-f", "a\\b"]),
    max_size=4,
)
MEMBERS = st.tuples(
    st.sampled_from(list(PLACES)),
    NAMES,
    st.sampled_from([0, 1, 511, 512, 513, 32767, 32768, 70_000]),
    st.sampled_from([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]),
    st.booleans(),
    st.sampled_from([0o644, 0o755]),
)


def layer_of(wheel):
    outputs = LayerOutputs(*map(wheel.with_name, ("blob", "descriptor", "listing")))
    with writing_layer("a", outputs) as layer:
        layer.add(package_entries(wheel, PythonLayout()), "a")
    return outputs.blob


@given(st.lists(MEMBERS, max_size=5))
def test_both_readers_get_each_file_with_its_mode(tmp_path_factory, members):
    folder, expected = tmp_path_factory.mktemp("readers"), {}
    with zipfile.ZipFile(folder / "a.whl", "w") as wheel:
        wheel.writestr("a-1.dist-info/RECORD", "")
        for number, (top, names, size, method, zip64, mode) in enumerate(members):
            path, content = "/".join([*names, f"f{number}"]), random.Random(size).randbytes(size)
            info = zipfile.ZipInfo(f"{top}/{path}")
            info.compress_type, info.external_attr = method, mode << 16
            with wheel.open(info, "w", force_zip64=zip64) as stream:
                stream.write(content)
            expected[f"{PLACES[top]}/{path}"] = (content, 0o755 if "scripts" in top else mode)
    blob = layer_of(folder / "a.whl")

    with tarfile.open(blob) as layer:
        assert len(set(layer.getnames())) == len(layer.getnames())
        files = [m for m in layer if m.isfile() and ".dist-info/" not in m.name]
        assert {m.name: (layer.extractfile(m).read(), m.mode) for m in files} == expected
    (root := folder / "root").mkdir()
    subprocess.run(["tar", "-xpzf", blob, "--no-same-owner", "-C", root], check=True)
    files = [f for f in root.rglob("*") if f.is_file() and f.parent.suffix != ".dist-info"]
    found = {str(f.relative_to(root)): (f.read_bytes(), f.stat().st_mode & 0o777) for f in files}
    assert found == expected


def test_a_huge_wheel_with_a_huge_file(tmp_path):
    """Beyond zip's 4 GB, gzip's size field and tar's 8 GB: 5 GB that hold 10."""
    block, expected = random.Random(0).randbytes(1 << 20), hashlib.sha256()
    wheel = tmp_path / "a.whl"
    try:
        with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            with archive.open("a/huge", "w", force_zip64=True) as stream:
                for _ in range(5000):
                    stream.write(chunk := block + bytes(1 << 20))
                    expected.update(chunk)
            archive.writestr("a/later", block)
            archive.writestr("a-1.dist-info/RECORD", "")
        assert wheel.stat().st_size > 5 * 10**9
        expected.update(block)
        command = ["tar", "-xzOf", layer_of(wheel), f"{SITE}/a/huge", f"{SITE}/a/later"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as tar:
            assert hashlib.file_digest(tar.stdout, "sha256").digest() == expected.digest()
        assert tar.returncode == 0
    finally:
        for file in tmp_path.iterdir():
            file.unlink()

import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import packages
from verlforge.archive.conda import replace_in_binary
from verlforge.archive.package import package_entries, reading
from verlforge.archive.python_layout import PythonLayout
from verlforge.archive.tree import TreeWriter
from verlforge.core.errors import UserError

SITE = "opt/conda/lib/python3.12/site-packages"


def install(package, root):
    with reading(package):
        TreeWriter(root).write(package_entries(package, PythonLayout()))
    return root


def test_a_wheel_installs_as_with_pip(tmp_path):
    files = {
        "a/__init__.py": "x = 1",
        "a-1.0.data/scripts/tool": "#!python\nprint()",
        "a-1.0.data/data/share/a.txt": "data",
        "a-1.0.data/platlib/b.py": "",
        "a-1.0.dist-info/entry_points.txt": "[console_scripts]\nrun-a = a.cli:main",
    }
    root = install(packages.wheel(tmp_path, "a", files=files), tmp_path / "root")
    assert (root / "opt/conda/bin/tool").read_text() == "#!/opt/conda/bin/python3.12\nprint()"
    assert "from a.cli import main" in (root / "opt/conda/bin/run-a").read_text()
    assert (root / "opt/conda/bin/run-a").stat().st_mode & 0o777 == 0o755
    record = (root / SITE / "a-1.0.dist-info/RECORD").read_text().splitlines()
    recorded = {(root / SITE / line.split(",")[0]).resolve() for line in record}
    assert recorded == {path for path in root.rglob("*") if path.is_file()}
    assert {root / "opt/conda/share/a.txt", root / SITE / "b.py"} < recorded


def test_a_conda_package_is_relocated(tmp_path):
    old = "/a/long/placeholder"
    files = {"bin/s": f"#!{old}/bin/sh".encode(), "lib/l.so": f"\0{old}/lib\0tail".encode()}
    paths = [
        {"_path": "bin/s", "prefix_placeholder": old, "file_mode": "text"},
        {"_path": "lib/l.so", "prefix_placeholder": old, "file_mode": "binary"},
    ]
    prefix = install(packages.conda(tmp_path, "a", files, paths), tmp_path / "root") / "opt/conda"
    assert (prefix / "bin/s").read_text() == "#!/opt/conda/bin/sh"
    assert (prefix / "lib/l.so").read_bytes() == b"\0/opt/conda/lib" + bytes(10) + b"tail"


def test_a_noarch_conda_package_gets_site_packages_and_scripts(tmp_path):
    noarch = {"type": "python", "entry_points": ["go = a.b:main"]}
    package = packages.conda(tmp_path, "a", {"site-packages/a.py": b"1"}, noarch=noarch)
    root = install(package, tmp_path / "root")
    assert (root / SITE / "a.py").read_text() == "1"
    assert "from a.b import main" in (root / "opt/conda/bin/go").read_text()


@given(st.lists(st.sampled_from([b"/old/prefix", b"\0", b"x", b"/old"])), st.integers(1, 20))
def test_binary_relocation_keeps_offsets_wherever_chunks_end(parts, size):
    data = b"".join(parts) + b"\0"
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    strings = [s.replace(b"/old/prefix", b"/n").ljust(len(s), b"\0") for s in data.split(b"\0")]
    assert b"".join(replace_in_binary(chunks, b"/old/prefix", b"/n")) == b"\0".join(strings)


def test_a_deb_lands_under_usr_and_dpkg_lists_its_own_paths(tmp_path):
    files = {"./bin/a": b"a", "./bin/b": {"type": tarfile.LNKTYPE, "linkname": "./bin/a"}}
    root = install(packages.deb(tmp_path, "a", files, "Multi-Arch: same\n"), tmp_path / "root")
    assert (root / "usr/bin/b").read_text() == "a"
    assert (root / "var/lib/dpkg/info/a:amd64.list").read_text() == "/.\n/bin/a\n/bin/b\n"


@pytest.mark.parametrize("through_link", [False, True])
def test_no_package_writes_outside_its_root(tmp_path, through_link):
    linked = {"up": packages.symlink(".."), "up/escaped": b""}
    package = packages.deb(tmp_path, "a", linked if through_link else {"../escaped": b""})
    with pytest.raises(UserError, match=r"a_1_amd64\.deb cannot be unpacked"):
        install(package, tmp_path / "root")
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize("make", [packages.deb, packages.conda, packages.wheel])
@given(st.floats(0, 0.8))
def test_a_truncated_package_gives_a_clear_error(tmp_path_factory, make, kept):
    folder = tmp_path_factory.mktemp("cut")
    package = make(folder, "a", files={"f": bytes(range(256)) * 9})
    package.write_bytes(package.read_bytes()[: int(package.stat().st_size * kept)])
    with pytest.raises(UserError, match="cannot be unpacked"):
        install(package, folder / "root")

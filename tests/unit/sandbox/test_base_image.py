from verlforge.archive.entry import file_entry
from verlforge.archive.python_layout import PythonLayout
from verlforge.archive.tree import TreeWriter
from verlforge.sandbox.base_image import uninstalling

LAYOUT = PythonLayout("usr/local", site="usr/local/lib/site", program="usr/bin/python3")


def test_a_replaced_package_goes_with_its_folders_and_scripts_and_nothing_else(tmp_path):
    own = ["old/__init__.py", "old/deep/a.py", "shared/old.py", "../../bin/old"]
    record = "".join(f"{path},,\n" for path in [*own, "absent.py", "../../../../../../etc/passwd"])
    files = dict.fromkeys([*own[:3], "old/__pycache__/x.pyc", "shared/other.py"], "")
    files |= {
        "Old_One-1.0.dist-info/RECORD": record,
        "other-1.0.dist-info/RECORD": "shared/other.py",
    }
    writer = TreeWriter(tmp_path)
    writer.write(file_entry(f"{LAYOUT.site}/{path}", text.encode()) for path, text in files.items())
    writer.write([file_entry("usr/local/bin/old", b"")])
    assert [entry.path for entry in uninstalling(tmp_path, LAYOUT, ["old-one"])] == [
        "usr/local/bin/.wh.old",
        "usr/local/lib/site/.wh.Old_One-1.0.dist-info",
        "usr/local/lib/site/.wh.old",
        "usr/local/lib/site/shared/.wh.old.py",
    ]

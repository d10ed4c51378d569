"""The shim's record of a changed root. Two made-up folders stand for the root and its original."""

import json
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verlforge.native import shim

FILES = ["include/a.h", "include/b.h", "include/sub/c.h", "bin/cc", "bin/cc.real", "lib/data"]


class Root:
    def __init__(self, folder, monkeypatch):
        self.top, self.build, self.state = folder / "root", folder / "build", folder / "state"
        for name in FILES:
            self.write(name, name, 0o755 if name.startswith("bin/") else 0o644)
        # Hard links share their ctime, as an untouched file does in two overlays.
        pristine = f"{folder}/pristine"
        shutil.copytree(self.top, f"{pristine}{self.top}", copy_function=os.link)
        for name in ("units", "blobs", "objects"):
            (self.state / name).mkdir(parents=True)
        (self.state / "empty.o").touch()
        pair = [str(self.write(name, "installed", 0o755)) for name in ("bin/cc", "bin/cc.real")]
        (self.state / "installed.json").write_text(json.dumps([{p: shim._stamp(p) for p in pair}]))
        self.build.mkdir()
        (self.build / "a.c").write_text("int a;")
        self.read = {self.build / "a.c", self.top / "include/a.h"}
        monkeypatch.chdir(self.build)
        monkeypatch.setattr(shim, "STATE", self.state)
        monkeypatch.setattr(shim, "PRISTINE", pristine)
        monkeypatch.setattr(shim, "_ROOT", str(self.top))
        monkeypatch.setattr(shim, "_SCRATCH", (f"{self.build}/",))
        monkeypatch.setattr(shim, "_files_read", lambda _: set(map(str, self.read)))
        self.unit = shim.Unit.parse([f"{self.top}/bin/cc", "-c", "a.c", "-o", "a.o"])

    def write(self, name, text, mode=0o644):
        (path := self.top / name).parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def changes(self):
        """Returns the kind of each input that lies in the root."""
        inputs, top = shim._inputs(self.unit)[0], f"{self.top}/"
        return {p.removeprefix(top): s.split(":")[0] for p, s in inputs.items() if top in p}

    def record(self, built):
        shim._record(self.unit)
        for record in self.state.glob("units/*.json"):
            if not (path := self.state / f"objects/{record.stem}.o").exists():
                path.write_text(built)

    def replay(self):
        shim._replay(self.unit)
        return (self.build / "a.o").read_text()


@pytest.fixture
def root(tmp_path, monkeypatch):
    return Root(tmp_path, monkeypatch)


def test_an_untouched_root_adds_no_input(root):
    assert root.changes() == {}


def test_only_the_changed_headers_that_were_read_are_inputs(root):
    for name in ("include/a.h", "include/b.h", "lib/data", "new/unread.h"):
        root.write(name, "edited")
    root.write("bin/script.py", "", 0o755)
    root.read.add(root.write("added/d.h", ""))
    assert root.changes() == {"include/a.h": "file", "added": "folder", "added/d.h": "file"}


def test_deletions_and_links_are_inputs_even_if_nothing_read_them(root):
    (root.top / "include/b.h").unlink()
    shutil.rmtree(root.top / "include/sub")
    (root.top / "lib/loop").symlink_to("loop")
    (root.top / "lib/link").symlink_to(root.write("lib/unread", ""))
    absent = {"include/b.h": "absent", "include/sub": "absent"}
    assert root.changes() == {**absent, "lib/loop": "link", "lib/link": "link"}


@pytest.mark.parametrize("name", ["libz.so.1.2", "nvcc.profile", "specs", "a.cfg", "ocml.bc"])
def test_libraries_and_compiler_settings_are_inputs(root, name):
    root.write(f"lib/{name}", "")
    assert root.changes() == {f"lib/{name}": "file"}


def test_a_changed_compiler_comes_with_its_shim(root):
    root.write("bin/cc.real", "another compiler", 0o755)
    assert root.changes() == {"bin/cc": "program", "bin/cc.real": "program"}


def test_a_header_that_is_only_tested_for_is_an_input(root):
    (root.build / "a.c").write_text("#if __has_include(<sub/new.h>)\n#endif\n")
    root.write("include/sub/new.h", "")
    assert root.changes() == {"include/sub/new.h": "file"}


@pytest.mark.parametrize(("name", "mode"), [("include/a.h", 0o644), ("bin/as", 0o755)])
def test_a_replay_takes_the_object_that_suits_the_root(root, name, mode):
    root.record("before")
    root.write(name, "edited", mode)
    root.record("after")
    assert root.replay() == "after"
    (root.top / name).unlink()
    assert root.replay() == "before"


def test_a_replay_refuses_other_sources_but_accepts_a_relinked_library(root):
    root.write("lib/libown.so", "linked from empty objects")
    root.record("object")
    root.write("lib/libown.so", "linked from real objects")
    assert root.replay() == "object"
    (root.build / "a.c").write_text("int b;")
    with pytest.raises(SystemExit, match="No shard compiled"):
        root.replay()


@given(st.lists(st.text("ab/. #$", min_size=1)), st.sampled_from([" ", " \\\n  "]))
def test_depfiles_are_read_with_their_escapes(paths, separator):
    escaped = (p.replace(" ", "\\ ").replace("#", "\\#").replace("$", "$$") for p in paths)
    assert shim.parse_depfile(f"out.o: {separator.join(escaped)}\n") == paths

"""From a stack's `copy` to its layer, with the plan's own settings."""

import json
import os
import tarfile
from pathlib import Path

import pytest

from support import packages
from verlforge.archive.python_layout import PythonLayout
from verlforge.config.definition import load_definition
from verlforge.core.action import from_json
from verlforge.core.errors import UserError
from verlforge.core.host.settings import HostSettings
from verlforge.core.lockfile import Lock
from verlforge.oci.layer import check, copy, pack
from verlforge.oci.layer.top import pack_top
from verlforge.plan import image_specs as specs
from verlforge.plan.image import Planner
from verlforge.plan.targets import SharedTargets
from verlforge.sandbox.trees import LayerFiles

SITE = "opt/conda/lib/python3.12/site-packages"
SYSTEM = {
    "bin": packages.symlink("usr/bin"),
    "usr/bin/ls": b"",
    "etc/passwd": b"app:x:1000:100::/home/app:/bin/sh\n",
    "etc/group": b"users:x:100:\n",
    "tmp": {"type": tarfile.DIRTYPE, "mode": 0o1777},
}


def outputs(name):
    return specs.LayerOutputs(*(Path(f"{name}{end}") for end in (".tar.gz", ".json", ".jsonl")))


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for module in (copy, check, pack):
        monkeypatch.setattr(module, "load_settings", lambda: HostSettings(str(tmp_path / "cache")))
    files = [
        packages.deb(tmp_path, "a", SYSTEM),
        packages.wheel(tmp_path, "m", files={"m.py": "1"}),
    ]
    members = [specs.Package(file.name, [file], specs.Prune()) for file in files]
    pack.pack_packages(specs.PackagesSpec("p", outputs("p"), members, PythonLayout(), Path("used")))
    write({"images/s/one.txt": "1", "src/a.py": "a", "src/sub/b.log": "b", "src/c.log": "c"})


def layer(text, built=None):
    """Packs and checks the layers. `built` stands for the outputs of a target."""
    write({"images/s/stack.yaml": f"format: 1\nvendor: cpu\napt: {{suites: [trixie]}}\n{text}"})
    write({"images/s/lock.json": "{}"})
    targets = SharedTargets()
    plan = Planner(load_definition("s"), Lock({}, {}), targets).plan()
    for request in targets.files.values():
        request.write(Path())
    top, target = (targets.by_name[label[1:]] for label in plan.layers[:2])
    listings = specs.Listings([], [], [Path("p.jsonl")], [], [])
    pack_top(specs.TopSpec("top", outputs("top"), listings, **json.loads(top.settings)))
    copies = []
    for each, where in zip(json.loads(target.settings), target.positions, strict=True):
        name = target.sources[each.pop("source")].rpartition(":")[2]
        source = {"archive": name} if each.pop("is_packed") else {"outputs": built}
        copies.append(from_json(specs.Copied, each | source | {"where": where}))
    layers, below = (
        [LayerFiles(Path("p.tar.gz"), Path("p.json"))],
        [Path("p.jsonl"), Path("top.jsonl")],
    )
    copy.pack_copies(
        specs.CopySpec("copy", outputs("c"), copies, below, target.named_owners, layers)
    )
    if named := json.loads(plan.parts.named_users):
        users = specs.NamedUsers(**named, layers=layers, listings=[Path("c.jsonl")])
        check.check_layers(specs.CheckSpec(listings, below[1], [], [], "", Path("checked"), users))
    with tarfile.open("c.tar.gz") as archive:
        return {member.name: member for member in archive}


def files_in(members):
    return sorted(name for name, member in members.items() if not member.isdir())


def described(member):
    return f"{member.uid}:{member.gid} {member.mode:o}"


@pytest.mark.parametrize(
    ("text", "files"),
    [
        ("/x: one.txt", ["x"]),
        ("/x/: ./one.txt", ["x/one.txt"]),
        ("/bin: one.txt", ["usr/bin/one.txt"]),
        ("/bin/tool: '//src:a.py'", ["usr/bin/tool"]),
        ("/: //src/sub", ["b.log"]),
        ("/x: ../../src", ["x/a.py", "x/c.log", "x/sub/b.log"]),
        ("/x: //src/sub, /x/: one.txt", ["x/b.log", "x/one.txt"]),
        ("/x: {source: //src, exclude: ['*.log']}", ["x/a.py", "x/sub/b.log"]),
        ("/x: {source: //src, exclude: ['**/*.log']}", ["x/a.py"]),
        ("/x: {source: //src, exclude: ['*', '!sub/b.*']}", ["x/sub/b.log"]),
        ("/x: {source: //src, exclude: [./sub/, '[^a].log']}", ["x/a.py"]),
    ],
)
def test_files_land_where_copy_would_put_them(text, files):
    assert files_in(layer(f"copy: {{{text}}}")) == files


def test_links_empty_folders_and_the_executable_bit_are_kept_whatever_the_umask():
    os.chmod("src/a.py", 0o700)
    os.chmod("src/c.log", 0o600)
    os.mkdir("src/empty", 0o700)
    os.symlink("/etc/shadow", "src/link")
    members = layer("copy: {/tmp/x: //src}")
    modes = [members[name].mode for name in ("tmp", "tmp/x/a.py", "tmp/x/c.log", "tmp/x/empty")]
    assert (
        modes == [0o1777, 0o755, 0o644, 0o755] and members["tmp/x/link"].linkname == "/etc/shadow"
    )


@pytest.mark.parametrize(
    ("owner", "numbers"), [("app:users", "1000:100"), ("app", "1000:1000"), ("7:8", "7:8")]
)
def test_the_owner_gets_new_folders_but_none_of_the_image(owner, numbers):
    members = layer(
        f"workdir: /w\ncopy:\n  /usr/new/x: {{source: one.txt, owner: '{owner}', mode: 0640}}\n"
        f"  /bin: &folder {{source: //src, owner: '{owner}'}}\n  /w: *folder"
    )
    assert [described(members[name]) for name in ("usr/bin", "usr/new", "usr/new/x", "w")] == [
        *("0:0 755", f"{numbers} 755", f"{numbers} 640", f"{numbers} 755")
    ]


def test_replacing_a_packages_module_removes_its_bytecode():
    assert files_in(layer("copy: {'${SITE_PACKAGES}/m.py': one.txt}")) == [
        f"{SITE}/__pycache__/.wh.m.cpython-312.pyc",
        f"{SITE}/m.py",
    ]


def test_a_targets_outputs_are_executable_only_if_they_are_programs():
    write({"out/tool": "#!/bin/sh", "out/data/d": "d"})
    os.chmod("out/data/d", 0o555)
    text = "copy: {/x: '@other//tools:mine'}"
    assert layer(text, {"tool": "out/tool"})["x"].mode == 0o755
    assert layer(text, {"data": "out/data"})["x/d"].mode == 0o644
    assert files_in(layer(text, {"tool": "out/tool", "data": "out/data"})) == ["x/data/d", "x/tool"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("copy: {/bin/ls: //src}", "4: copy: /bin/ls: /usr/bin/ls must be a folder"),
        ("copy: {/bin/ls/: one.txt}", "4: copy: /bin/ls/: /usr/bin/ls must be a folder"),
        ("copy:\n  /bin/a: one.txt\n  /usr/bin/a: one.txt", "6: .* also set by .*stack.yaml:5"),
        ("files: {/x/a.py: a}\ncopy: {/x: //src}", "5: copy: /x: /x/a.py is also set by `files`"),
        ("copy: {/x: {source: one.txt, owner: bob}}", "4: copy: /x: .* for the owner bob"),
        ("copy: {/x: one.txt}\nuser: app:staff", "5: user: the image has no group staff"),
    ],
)
def test_what_cannot_be_copied_is_refused_with_its_line(text, message):
    with pytest.raises(UserError, match=f"images/s/stack.yaml:{message}"):
        layer(text)

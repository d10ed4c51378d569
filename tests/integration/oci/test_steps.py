"""`run` in a real root: the packages in which verl is built, without the compilers."""

import argparse
import dataclasses
import itertools
import json
import os
import re
import shutil
import tarfile
from pathlib import Path

import pytest

from support import packages
from support.lab import LAYOUT, SITE, downloaded
from verlforge.audit.files import Files
from verlforge.cli import run as run_command
from verlforge.core.errors import UserError
from verlforge.core.lockfile import read_lock
from verlforge.oci import merged
from verlforge.oci.layer.base import pack_whiteouts
from verlforge.oci.layer.copy import pack_copies
from verlforge.oci.layer.pack import pack_packages
from verlforge.oci.steps.step import run_step
from verlforge.plan import image_specs as specs
from verlforge.sandbox import overlay
from verlforge.sandbox.base_image import BaseImage, flattened
from verlforge.sandbox.sandbox import Sandbox
from verlforge.sandbox.trees import LayerFiles, layer_trees

UNNEEDED = r"(gcc|g\+\+|cpp|binutils|perl|libperl|lib.*san\d|libisl|git|tk)\b.*|.*-dev"
ENV = {"PATH": LAYOUT.search_path}
ADD_USER = "echo dev:x:1001:1002::/home/dev:/bin/sh >>/etc/passwd; echo dev:x:1002: >>/etc/group"


def owned(mode, uid=1000, gid=100, content=None):
    kind = {"type": tarfile.DIRTYPE} if content is None else {"content": content}
    return {"mode": mode, "uid": uid, "gid": gid, **kind}


OWN = {
    "etc/passwd": b"root:x:0:0::/root:/bin/sh\napp:x:1000:100::/srv/app:/bin/sh\n",
    "etc/group": b"root:x:0:\nusers:x:100:\n",
    "srv/app": owned(0o750),
    "srv/app/a": owned(0o640, content=b"one\n"),
    "srv/app/b": owned(0o640, content=b"one\n"),
    "srv/app/sub": owned(0o755),
    "srv/app/sub/c": owned(0o644, content=b"one\n"),
    "srv/shared": owned(0o2775, 0),
    "srv/suid": owned(0o4755, 0, 0, b"#!/bin/sh\n"),
    "tmp": owned(0o1777, 0, 0),
    "tmp/setup.sh": b"echo set up >/done\n",
}


@dataclasses.dataclass
class Image:
    """Each method returns the image with one more layer."""

    store: object
    folder: Path
    layers: list
    listings: list
    base_config: Path | None = None
    numbers = itertools.count()

    def grown(self, make):
        name = self.folder / str(next(self.numbers))
        outputs = specs.LayerOutputs(*map(name.with_suffix, (".tar.gz", ".json", ".jsonl")))
        make(outputs)
        layers = [*self.layers, LayerFiles(outputs.blob, outputs.descriptor)]
        return dataclasses.replace(self, layers=layers, listings=[*self.listings, outputs.listing])

    def with_packages(self, *files):
        members = [specs.Package(file.name, [file], specs.Prune()) for file in files]
        used = self.folder / "used"
        return self.grown(
            lambda to: pack_packages(specs.PackagesSpec("p", to, members, LAYOUT, used))
        )

    def copy(self, destination, files, owner):
        (archive := self.folder / "source.tar").write_bytes(
            packages.tar({"source": owned(0o755), **{f"source/{n}": b"1" for n in files}})
        )
        copied = specs.Copied(destination, "", None, owner, [], "stack.yaml:1", archive)
        fields = ([copied], self.listings, [owner], self.layers)
        return self.grown(lambda to: pack_copies(specs.CopySpec("copy", to, *fields)))

    def run(self, script, **fields):
        fields = {
            "command": ["/bin/sh", "-ec", script] if fields.pop("strict", True) else script,
            "user": "",
            "workdir": "",
            "final_workdir": "/",
            "env": ENV,
            "named_owners": [],
            "base_config": self.base_config,
            "layers": self.layers,
            "listings": self.listings,
        } | fields
        return self.grown(lambda to: run_step(specs.StepSpec("run", to, **fields)))

    @property
    def top(self):
        with tarfile.open(self.layers[-1].blob) as layer:
            return {member.name: member for member in layer}

    def owners(self, *paths):
        return [f"{m.uid}:{m.gid} {m.mode:o}" for m in map(self.top.get, paths)]

    @property
    def trees(self):
        return layer_trees(self.store, self.layers)

    def shell(self, script):
        return Sandbox(self.trees, ENV).run(["sh", "-ec", script]).check("it failed", "").strip()


@pytest.fixture(scope="module")
def image(shared_store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("steps")
    locked = read_lock(Path(os.environ["LOCK"])).files("build:verl", "deb", "conda")
    files = downloaded(shared_store, [f for f in locked if not re.fullmatch(UNNEEDED, f.name)])
    module = packages.wheel(folder, "m", files={"m.py": "x = 1\n"})
    empty = Image(shared_store, folder, [], [])
    return empty.with_packages(*files).with_packages(packages.deb(folder, "own", OWN), module)


def test_the_layer_holds_only_what_the_command_changed(image):
    assert image.run("cat /etc/passwd /etc/hosts; touch /srv/app/a; ls /proc /dev").top == {}
    after = image.run("sh /tmp/setup.sh; rm /tmp/setup.sh")
    assert list(after.top) == ["done", "tmp", "tmp/.wh.setup.sh"]
    assert after.owners("done", "tmp") == ["0:0 644", "0:0 1777"]


def test_a_step_gives_the_same_bytes_each_time_and_on_older_kernels(image, monkeypatch):
    script = "mkdir /a; echo 'x = 1' >/a/n.py; cd /a; python -c 'import n'; rm -r /srv/app/sub"
    first = image.run(f"{script}; chown -R app /a /srv").layers[-1].blob.read_bytes()
    monkeypatch.setattr(overlay, "_kernel", lambda: (5, 15))
    assert (
        image.run(f"sleep 1; {script}; chown -R app /a /srv").layers[-1].blob.read_bytes() == first
    )


def test_removed_files_are_gone_for_every_reader(image):
    after = image.run("rm -r /srv/app /srv/suid /srv/shared; mkdir /srv/app; touch /srv/app/new")
    after = after.run("test ! -e /srv/app/a; touch /srv/shared")
    expected = ["/srv/app", "/srv/app/new", "/srv/shared"]
    assert sorted(after.shell("find /srv -mindepth 1").split()) == expected
    assert list(Files(after.trees).below("/srv")) == expected
    assert [e.path for e in merged.folder_entries(after.trees, "srv", "/srv")] == expected[1:]
    blobs = [image.store.scratch() / f"{os.urandom(8).hex()}.tar.gz" for _ in after.layers[1:]]
    for blob, layer in zip(blobs, after.layers[1:], strict=True):
        shutil.copy(layer.blob, blob)
    assert list(Files([flattened(image.store, blobs)]).below("/srv")) == expected


def test_owners_that_a_command_sets_reach_the_layer_and_the_next_step(image):
    after = image.run(
        "mkdir -p /a/b; touch /a/b/c; ln -s c /a/b/l; chown -R app:users /a; mv /a /moved\n"
        "install -o 7 -g 8 -m 4750 /srv/suid /tool; ln /tool /tool2; chgrp 9 /srv/app/sub/c\n"
        "touch /x; chown 5 /x; rm /x; touch /x; tar -C /srv -c app/a | tar -C /tmp -x"
    )
    assert after.owners("moved", "moved/b/c", "moved/b/l", "tool", "srv/app/sub/c", "x") == [
        *("1000:100 755", "1000:100 644", "1000:100 777", "7:8 4750", "1000:9 644", "0:0 644")
    ]
    assert after.top["tool2"].linkname == "tool" and after.owners("tmp/app/a") == ["1000:100 640"]
    assert after.run('test "$(stat -c "%U %u:%g %a" /moved)" = "app 1000:100 755"').top == {}


def test_files_of_lower_layers_keep_their_owner_and_mode(image):
    after = image.run(
        "cd /srv; echo two >>app/a; sed -i s/one/two/ app/b; mv app/sub app/dir; cp -a app copy\n"
        "echo >>suid; touch app/new shared/new; mkdir shared/dir"
    )
    assert after.owners("srv/app", "srv/app/a", "srv/app/b", "srv/app/dir/c", "srv/copy/a") == [
        *("1000:100 750", "1000:100 640", "1000:100 640", "1000:100 644", "1000:100 640")
    ]
    assert after.owners("srv/suid", "srv/app/new", "srv/shared/new", "srv/shared/dir") == [
        *("0:0 4755", "0:0 644", "0:100 644", "0:100 2755")
    ]
    assert image.run("chmod u-s /srv/suid").owners("srv/suid") == ["0:0 755"]


def test_root_can_change_what_is_read_only(image):
    after = image.run("mkdir /a; touch /a/b; chmod 0 /a/b; chmod 555 /a; echo 1 >/a/b; touch /a/c")
    assert after.owners("a", "a/b") == ["0:0 555", "0:0 0"] and after.top["a/b"].size == 2


def test_what_another_user_creates_is_that_users(image):
    script = 'test "$(id -un) $HOME $PWD" = "app /srv/app /w"; touch x; echo >>/etc/group'
    after = image.run(f"{script}; ! chown 0 x", user="app", workdir="/w", final_workdir="/last")
    assert after.owners("w/x", "last", "etc/group") == ["1000:100 644", "1000:100 755", "0:0 644"]


def test_copied_files_go_to_an_owner_that_a_later_step_creates(image):
    copied, named = (
        image.copy("/home/dev/src", ["a", "b"], "dev:dev"),
        {"named_owners": ["dev:dev"]},
    )
    assert copied.owners("home/dev/src/a") == ["0:0 644"]
    after = copied.run("sed -i s/1/2/ /home/dev/src/a", **named).run(ADD_USER, **named)
    assert after.owners("home", "home/dev", "home/dev/src/a", "home/dev/src/b") == [
        *("0:0 755", "1001:1002 755", "1001:1002 644", "1001:1002 644")
    ]


def test_a_new_user_gets_the_home_that_the_workdir_made(image):
    after = image.run(ADD_USER, workdir="/home/dev")
    assert after.owners("home", "home/dev") == ["0:0 755", "1001:1002 755"]


def test_bytecode_stays_valid_and_stale_bytecode_goes(image):
    after = image.run(f"echo 'y = 1' >{SITE}/n.py; python -c 'import n'; sed -i s/1/2/ {SITE}/m.py")
    log = after.shell("python -v -c 'import m, n; print(\"x is\", m.x)' 2>&1")
    assert f"n.cpython-312.pyc matches {SITE}/n.py" in log and "x is 2" in log


def test_a_step_on_a_base_has_its_variables_folder_and_owners(image, tmp_path):
    blobs = [
        tmp_path / f"{json.loads(f.descriptor.read_text())['digest']}.gz" for f in image.layers
    ]
    for blob, layer in zip(blobs, image.layers, strict=True):
        shutil.copy(layer.blob, blob)
    (config := tmp_path / "config").write_text('{"config": {"Env": ["A=b"], "WorkingDir": "/srv"}}')
    (descriptor := tmp_path / "base.json").write_text('{"name": "base"}')
    layers, listing = [LayerFiles(blob, descriptor) for blob in blobs], tmp_path / "base.jsonl"
    fields = (BaseImage(config, blobs, []), LAYOUT, listing)
    based = Image(image.store, image.folder, layers, [listing], config).grown(
        lambda to: pack_whiteouts(specs.WhiteoutsSpec("replaced", to, *fields))
    )
    after = based.run('echo "$A" >app/a; rm app/b')
    assert after.owners("srv/app", "srv/app/a") == ["1000:100 750", "1000:100 640"]
    assert after.shell("cat /srv/app/a; ls /srv/app").split() == ["b", "a", "sub"]


def test_signals_threads_and_background_processes_do_not_disturb_a_step(image):
    program = """
import os, signal, threading
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
thread = threading.Thread(target=os.chown, args=("/srv/app/b", 3, 4))
thread.start()
assert {os.stat("/srv/app/a").st_uid for _ in range(500)} == {1000}
thread.join()
signal.setitimer(signal.ITIMER_REAL, 0)
"""
    after = image.run(f"sleep 600 & yes | head -1; python -c '{program}'")
    assert after.owners("srv/app/b") == ["3:4 640"]


@pytest.mark.parametrize(
    ("script", "fields", "message"),
    [
        ("echo out; echo err >&2; exit 3", {}, r"exit status 3\):\n    out\n    err"),
        ("python -c 'import socket; socket.gethostbyname(\"a.invalid\")'", {}, "has no network"),
        (["absent", "a b"], {"strict": False}, "absent: not found"),
        ("true", {"user": "nobody"}, "has no user nobody"),
        ("true", {"user": "app:none"}, "has no group none"),
        ("true", {"workdir": "/srv/suid"}, "/srv/suid must be a folder"),
        ("mkfifo /pipe", {}, "left /pipe"),
        ("touch /.wh.etc", {}, "left /.wh.etc"),
    ],
)
def test_a_step_that_fails_says_why(image, script, fields, message):
    with pytest.raises(UserError, match=message):
        image.run(script, **fields)


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        ([], "1000:100 /srv/app default"),
        (["-u", "root", "given"], "0:0 /root given"),
        (["-u", "12"], "12:12 /tmp default"),
        (["--entrypoint", "echo", "a"], "a"),
        (["--entrypoint", "", "id", "-un"], "app"),
    ],
)
def test_the_run_command_has_the_stacks_entry_point_and_user(image, capfd, arguments, printed):
    config = {"config": {"Env": ["PATH=/usr/bin"], "Cmd": ["default"], "WorkingDir": "/"}}
    (image.folder / "config").write_text(json.dumps(config))
    entrypoint = ["sh", "-c", 'echo "$(id -u):$(id -g) $HOME $0"']
    files = specs.ImageFiles("i", Path(), image.folder / "config", image.layers, entrypoint, "app")
    (image.folder / "image").write_text(json.dumps(dataclasses.asdict(files), default=str))
    run_command.add_arguments(parser := argparse.ArgumentParser())
    parser.set_defaults(image=image.folder / "image")
    assert run_command.run(parser.parse_args(["--network=none", *arguments])) == 0
    assert capfd.readouterr().out == f"{printed}\n"

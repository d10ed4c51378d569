"""Locks, builds and runs a stack whose every part comes from a server on loopback.

Ubuntu's stand-in is Debian 12 under another name and key. Like Ubuntu 22.04, its packages install
into /bin and /lib and leave it to an installer to make those links.
"""

import contextlib
import hashlib
import json
import lzma
import os
import subprocess
import tarfile
from types import SimpleNamespace

import pytest

from support import packages
from support.server import FileServer
from support.services import GitServer, publish_debs, publish_index, registry, signer
from support.ubuntu import DebianAsUbuntu
from support.workspace import Workspace, restored_folder
from verlforge.core.lockfile import read_lock

UPSTREAM = "--config=upstream"
LOCK = ("run", UPSTREAM, "//tools:lock", "--", "all")
LOCK_FILE = "images/all_in/lock.upstream.json"
SITE = "opt/venv/lib/python3.12/site-packages"
WHEEL = "accel-1.0+gpu7.0.git1-py3-none-any.whl"
APT = """
apt:
  distribution: ubuntu
  suites: [jammy]
  key: {url}/ubuntu/key
  repositories:
    vendor: {{url: "{url}/vendor", suite: jammy, key: "{url}/vendor/key", priority: 600}}
    flat: {{url: "{url}/flat", suite: ./, key: "{url}/flat/key"}}
"""
ON_BASE = """
base: {{image: "{registry}/base:1", python: /opt/venv/bin/python}}
debs: [tool]
wheels: ["{url}/{wheel}", six==1.17.0]
native: [ext, lib/git]
env: {{PATH: "/opt/tool:${{PATH}}"}}
"""
LIB_RECIPE = """
format: 1
source: {{git: "{git}/lib", revision: v1, project: lib==1}}
build: {{install: ['make install DESTDIR="$DESTDIR"']}}
"""
MAKEFILE = """\
install:
\tmkdir -p $(DESTDIR)/usr/local/lib
\tcc -shared -fPIC -Wl,-soname,libanswer.so.1 lib.c -o $(DESTDIR)/usr/local/lib/libanswer.so.1
"""
EXT_RECIPE = """
format: 1
source: {{git: "{git}/ext", revision: "{short}", project: ext==2.5}}
edits: [{{file: ext.c, old: CEILING, new: "4"}}]
build:
  wheels: [accel, setuptools, setuptools-scm]
  sources:
    cloned: {{git: "{git}/headers", revision: main}}
    fetched: {{url: "{url}/fetched.tar.gz"}}
  downloads: ["{url}/file.h"]
  shards: 4
  env: {{CPATH: "/build/sources/cloned:/build/sources/fetched:/build/files"}}
"""
EXT = {
    "pyproject.toml": '[project]\nname = "ext"\ndynamic = ["version"]\ndependencies = ["accel"]\n'
    "[tool.setuptools_scm]\n",
    "setup.py": "import accel, setuptools\n"
    'setuptools.setup(packages=[], ext_modules=[setuptools.Extension("ext", ["ext.c", "b.c"])])',
    "b.c": '#include "vendored/sub.h"\nint sub(void) { return SUB; }\n',
    "ext.c": """\
#include <Python.h>
#include <cloned.h>
#include <fetched.h>
#include <file.h>
int sub(void);
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ext"};
PyMODINIT_FUNC PyInit_ext(void) {
  PyObject *module = PyModule_Create(&definition);
  PyObject *parts = Py_BuildValue("iiiii", sub(), CLONED, FETCHED, CEILING, IN_FILE);
  PyModule_AddObject(module, "parts", parts);
  return module;
}
""",
}


def vendor_deb(folder, name, version, files, **options):
    folders = {
        f"./{parent}": {"type": tarfile.DIRTYPE, "mode": 0o755} for parent in ("opt", f"opt/{name}")
    }
    members = {
        f"./opt/{name}/{file}": {"content": text.encode(), "mode": 0o755}
        for file, text in files.items()
    }
    fields = options.pop("fields", "") + "Maintainer: Test\nDescription: A test\n"
    return packages.deb(folder, name, folders | members, fields, version, **options)


def publish_base(world, folder):
    """Our image of the stand-in, under a layer that has a venv and hides a file."""
    space, reference = world.space, f"{world.registry}/base"
    space.bazel("run", "//tools:lock", "--", "plain")
    space.bazel("run", "//images:plain.push", "--", f"{reference}:plain")
    layer = {
        "etc/.wh.issue": b"",
        "opt/venv/pyvenv.cfg": b"home = /opt/conda/bin\n",
        "opt/venv/bin/python": packages.symlink("/opt/conda/bin/python3.12"),
        f"{SITE}/six_old.py": b"",
        f"{SITE}/six-1.0.dist-info/METADATA": b"Name: six\nVersion: 1.0\n",
        f"{SITE}/six-1.0.dist-info/RECORD": b"six_old.py,,\n",
        f"{SITE}/torch-9.0a0+base.dist-info/METADATA": b"Name: torch\nVersion: 9.0a0+base\n",
    }
    (folder / "layer.tar").write_bytes(packages.tar(layer))
    changes = [f"--append={folder}/layer.tar", "--env=FROM_BASE=yes", f"--tag={reference}:1"]
    subprocess.run([os.environ["CRANE"], "mutate", *changes, f"{reference}:plain"], check=True)


def publish_sources(world, folder):
    git, files, nonce = world.git, world.server.files, world.space.nonce
    git.commit("lib", {"Makefile": MAKEFILE})
    world.tagged = git.commit("lib", {"lib.c": f"int answer(void) {{ return 42; }} // {nonce}\n"})
    git.git("lib", "tag", "v1")
    git.commit("headers", {"cloned.h": "#define CLONED 2\n"})
    sub = git.commit("sub", {"sub.h": f"#define SUB 1 // {nonce}\n"})
    git.commit("sub", {"sub.h": "#error This is not the commit that is recorded.\n"})
    world.commit = git.commit("ext", EXT, {"vendored": ("../sub", sub)})
    git.commit("ext", {"b.c": "#error This is not the commit that is pinned.\n"})
    files["/fetched.tar.gz"] = packages.tar({"top/fetched.h": b"#define FETCHED 3\n"}, "gz")
    files["/file.h"] = b"#define IN_FILE 5\n"
    wheel = packages.wheel(
        folder, "accel", WHEEL.split("-")[1], {"accel.py": f"# {nonce}"}, ["torch"]
    )
    files[f"/{WHEEL}"] = wheel.read_bytes()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The servers and the built stack. A tag has moved between the lock and the first build."""
    folder = tmp_path_factory.mktemp("upstream")
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        server, gpg, git = enter(FileServer()), enter(signer()), enter(GitServer(folder / "git"))
        space = Workspace(folder, with_fixture=False)
        stack.callback(space.remove)
        world = SimpleNamespace(server=server, git=git, registry=enter(registry()), space=space)
        hosts = ("http://archive.ubuntu.com", "https://snapshot.ubuntu.com")
        space.env["VERLFORGE_MIRRORS"] = " ".join(f"{host}={server.url}" for host in hosts)

        server.files = DebianAsUbuntu(folder)
        index = server.files.from_debian("dists/bookworm/main/binary-amd64/Packages.xz")
        publish_index(server, gpg, "/ubuntu", "jammy", lzma.decompress(index))
        link = "#!/bin/sh\nupdate-alternatives --install /opt/current current /opt/runtime 1\n"
        runtime = [
            vendor_deb(folder, "runtime", version, {"version": version}, postinst=link)
            for version in "12"
        ]
        publish_debs(server, gpg, "/vendor", "jammy", runtime)
        script = {"tool": "#!/bin/sh\ncat /opt/current/version\n"}
        tool = vendor_deb(folder, "tool", "1", script, fields="Depends: runtime (>= 2)\n")
        publish_debs(server, gpg, "/flat", "./", [tool])
        publish_sources(world, folder)

        names = {"url": server.url, "git": git.url, "registry": world.registry, "wheel": WHEEL}
        common = "format: 1\nvendor: cpu" + APT.format(**names)
        space.write("images/plain/stack.yaml", common + "debs: [runtime=1]")
        space.write("images/all_in/stack.upstream.yaml", common + ON_BASE.format(**names))
        space.declare(images=["plain", "all_in"], packages=["ext", "lib"])
        space.write("third_party/lib/git.yaml", LIB_RECIPE.format(**names))
        space.write(
            "third_party/ext/package.yaml", EXT_RECIPE.format(short=world.commit[:8], **names)
        )
        publish_base(world, folder)

        space.bazel(*LOCK)
        world.moved = git.commit("lib", {"lib.c": "int answer(void) { return 43; }\n"})
        git.git("lib", "tag", "--force", "v1")
        space.bazel("build", UPSTREAM, "//images:all_in.run")
        world.compiled_shards = space.executed("CompileShard")
        yield world


@pytest.fixture(autouse=True)
def undo_edits(world):
    with world.space.restored(), world.server.restored(), restored_folder(world.git.folder):
        yield


def failure(space, *arguments):
    output = space.bazel(*arguments, succeeds=False)
    assert "Traceback" not in output and "Fix: " in output, output
    return output


def in_image(world, script, *flags):
    target = "//images:all_in.run"
    output = world.space.bazel(
        "run", UPSTREAM, *flags, target, "--", "sh", "-ec", f"echo BEGIN; {script}"
    )
    return output.rpartition("BEGIN\n")[2].strip()


def commits(world):
    lock = read_lock(world.space.folder / LOCK_FILE)
    return {file.name: file.details["commit"] for file in lock.files("image", "git")}


def test_a_bad_signature_stops_the_lock(world):
    (world.space.folder / LOCK_FILE).unlink()
    files, release = world.server.files, "/vendor/dists/jammy/InRelease"
    files[release] = files[release].replace(b"01 Jan", b"02 Jan", 1)
    output = failure(world.space, *LOCK)
    assert "cannot read or verify" in output and "/vendor jammy InRelease" in output
    assert not (world.space.folder / LOCK_FILE).exists()


def test_the_lock_expands_a_tag_and_a_short_commit(world):
    assert commits(world) == {"ext": world.commit, "lib": world.tagged}


def test_a_changed_file_stops_the_build(world):
    # The caches hold the real file by now, so the lock is changed instead of the server's copy.
    served = hashlib.sha256(world.server.files[f"/{WHEEL}"]).hexdigest()
    lock = (world.space.folder / LOCK_FILE).read_text()
    assert served in lock
    world.space.write(LOCK_FILE, lock.replace(served, served[::-1]))
    output = failure(world.space, "build", UPSTREAM, "//third_party/ext:all_in")
    assert f"cannot download {WHEEL}" in output and "the lock has" in output
    assert "--upgrade accel" in output


def test_a_tag_that_moves_changes_nothing(world):
    assert "no package changed" in world.space.bazel(*LOCK)
    call = "import ctypes; print(ctypes.CDLL('libanswer.so.1').answer())"
    assert in_image(world, f'python -c "{call}"') == "42"


def test_the_extension_compiles_in_shards(world):
    assert len(world.compiled_shards) >= 2


def test_the_extension_has_every_pinned_part_and_its_stated_version(world):
    show = (
        "import ext, importlib.metadata as m; print(ext.parts, *map(m.version, ['ext', 'accel']))"
    )
    assert in_image(world, f'python -c "{show}"') == "(1, 2, 3, 4, 5) 2.5 1.0+gpu7.0.git1"


def test_a_deb_upgrades_the_bases_and_the_system_stays_sound(world):
    assert (
        in_image(world, "dpkg --audit; apt-get -qq check; dpkg -S /opt/tool/tool; tool")
        == "tool: /opt/tool/tool\n2"
    )
    assert world.server.url in in_image(
        world, "cat /etc/apt/sources.list.d/flat.sources; test -s /etc/apt/keyrings/flat.gpg"
    )


def test_the_base_is_kept_except_for_what_the_stack_replaces(world):
    assert in_image(world, "echo $FROM_BASE; test ! -e /etc/issue") == "yes"
    assert in_image(world, f"cd /{SITE}; echo six* torch*").split() == [
        "six-1.17.0.dist-info",
        "six.py",
        "torch-9.0a0+base.dist-info",
    ]


def test_another_client_sees_the_same_image_on_the_bases_own_blobs(world, tmp_path):
    def crane(*arguments):
        return subprocess.check_output([os.environ["CRANE"], *arguments])

    reference = f"{world.registry}/result:1"
    world.space.bazel("run", UPSTREAM, "//images:all_in.push", "--", reference)
    crane("validate", f"--remote={reference}")
    base, ours = (
        [layer["digest"] for layer in json.loads(crane("manifest", name))["layers"]]
        for name in (f"{world.registry}/base:1", reference)
    )
    assert ours[: len(base)] == base
    crane("export", reference, tmp_path / "flat.tar")
    with tarfile.open(tmp_path / "flat.tar") as flat:
        names = set(flat.getnames())
    assert f"{SITE}/six.py" in names and not {f"{SITE}/six_old.py", "etc/issue"} & names


def test_a_local_checkout_takes_the_pins_place_and_its_edits_are_noticed(world):
    flag = f"--repo_env=VERLFORGE_CHECKOUTS=lib={world.git.folder}/lib"
    call = "import ctypes; print(ctypes.CDLL('libanswer.so.1').answer())"
    for answer in ("50", "51"):
        (world.git.folder / "lib/lib.c").write_text(f"int answer(void) {{ return {answer}; }}\n")
        assert in_image(world, f'python -c "{call}"', flag) == answer
    output = world.space.bazel("build", UPSTREAM, flag, "//images:all_in.digest")
    assert "Built from a local checkout: lib." in output


def test_a_missing_commit_stops_the_build(world):
    world.space.bazel("run", UPSTREAM, "//tools:lock", "--", "all_in", "--upgrade", "lib")
    assert commits(world)["lib"] == world.moved
    world.git.forget("lib", world.moved)
    output = failure(world.space, "build", UPSTREAM, "//third_party/lib:all_in")
    assert f"/lib has no commit {world.moved}" in output and "VERLFORGE_MIRRORS" in output

"""Native builds in a real root: the one in which verl is built for //images:cpu."""

import dataclasses
import functools
import json
import os
import random
import tarfile
import zipfile
from pathlib import Path

import pytest

from support import packages
from support.lab import downloaded
from verlforge.archive.entry import file_entry
from verlforge.archive.python_layout import PythonLayout
from verlforge.core.errors import UserError
from verlforge.core.host.settings import load_settings
from verlforge.core.lockfile import read_lock
from verlforge.native import shim
from verlforge.native.build_root import BuildRoot
from verlforge.native.pass_through.bundles import fill_bundles, record_skeleton
from verlforge.native.pass_through.split import read_part, split_source
from verlforge.native.pass_through.stand_ins import stand_in
from verlforge.native.pass_through.wheel import build_parts, fill_wheel
from verlforge.native.preflight.source import check_source
from verlforge.native.record import record_build
from verlforge.native.shard import compile_shard
from verlforge.native.wheel import build_files, build_wheel
from verlforge.plan import native_specs as specs
from verlforge.plan import pass_through_specs as passing
from verlforge.sandbox.store import Store

SETUP = """
import glob
from setuptools import Extension, setup
extension = Extension("ext", sorted(glob.glob("*.c")), include_dirs=["linked"], optional=%s)
setup(name="p", version="1", py_modules=["p"], ext_modules=[extension])
"""
PROJECT = {
    "setup.py": SETUP % False,
    "p.py": "x = 1\n",
    "a.c": '#include "../value.h"\nint a(void) { return VALUE; }\n',
    "b.c": "int b(void) { return 2; }\n",
    "deep/value.h": "#define VALUE 1\n",
    "deep/er/empty.h": "",
}
PATCH = "--- a/p.py\n+++ b/p.py\n@@ -1 +1 @@\n-x = 1\n+x = 2\n"


@functools.cache
def root_file_text():
    files = read_lock(Path(os.environ["LOCK"])).files("build:verl", "deb", "conda", "wheel")
    with Store(load_settings()) as store:
        paths = downloaded(store, files)
    listed = [{"path": str(p), "sha256": f.sha256} for p, f in zip(paths, files, strict=True)]
    return json.dumps({"packages": listed, "base": None, "python": {}})


class Build:
    def __init__(self, folder, files=None, patch=None, prepare=(), edits=(), unsharded=()):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        members = {f"p-1/{name}": text.encode() for name, text in (PROJECT | (files or {})).items()}
        members["p-1/linked"] = packages.symlink("deep/er")
        (folder / "p-1.tar.gz").write_bytes(packages.tar(members, "gz"))
        (folder / "fix.patch").write_text(patch or "")
        (folder / "root.json").write_text(root_file_text())
        patches = [specs.Patch("patches/fix.patch", folder / "fix.patch")] if patch else []
        archives = {"src": folder / "p-1.tar.gz"}
        self.spec = specs.Build(
            root=folder / "root.json",
            source=specs.Source("package.yaml", archives, {}, patches, list(edits), ""),
            env={"PATH": PythonLayout().search_path},
            prepare=list(prepare),
            install=[],
            record_jobs=2,
            unsharded=list(unsharded),
        )

    def wheel(self, objects=()):
        build_wheel(specs.BuildSpec(self.spec, list(objects), self.folder / "out"))
        [wheel] = self.folder.glob("out/*.whl")
        return wheel

    def requirements(self):
        check_source(
            passing.PatternsCheckSpec(self.spec, output := self.folder / "requirements.json")
        )
        return json.loads(output.read_text())

    def bundles(self):
        paths = [self.folder / f"{number}.bundle" for number in range(4)]
        record_build(specs.RecordSpec(self.spec, paths))
        return paths

    def objects(self):
        for bundle in self.bundles():
            output = bundle.with_suffix(".objects")
            compile_shard(specs.ShardSpec(self.spec.root, "package.yaml", bundle, output))
            yield output


def test_a_patch_is_applied(tmp_path):
    with zipfile.ZipFile(Build(tmp_path, patch=PATCH).wheel()) as wheel:
        assert wheel.read("p.py") == b"x = 2\n"


def test_a_patch_that_does_not_apply_fails_the_build(tmp_path):
    with pytest.raises(UserError, match=r"(?s)fix\.patch does not apply.*Hunk #1 FAILED"):
        Build(tmp_path, {"p.py": "x = 3\n"}, PATCH).wheel()


@pytest.mark.parametrize(("text", "count"), [("2.8.30", 1), ("2.8.4", 0), ("2.8.3 2.8.3", 2)])
def test_an_edit_must_match_exactly_once(tmp_path, text, count):
    build = Build(tmp_path, {"p.py": f"x = '{text}'"}, edits=[specs.Edit("p.py", "2.8.3", "new")])
    if count == 1:
        with zipfile.ZipFile(build.wheel()) as wheel:
            assert wheel.read("p.py") == b"x = 'new0'"
    else:
        with pytest.raises(UserError, match=rf"p\.py has '2\.8\.3' {count} times, not once"):
            build.wheel()


def test_the_preflight_reports_each_fault_of_a_source(tmp_path):
    edits = [specs.Edit("p.py", "lost", ""), specs.Edit("gone.py", "x", "")]
    build = Build(tmp_path, {"p.py": "x = 3\n"}, PATCH, ["true", "grep -q 2 p.py"], edits)
    with pytest.raises(UserError, match=r"(?s)4 failures.*not apply.*lost.*gone\.py.*command 2 of"):
        build.requirements()


def test_the_preflight_learns_the_requirements_and_compiles_nothing(tmp_path, capsys):
    setup = "import os, setuptools\nassert not os.path.exists('b.o')\n"
    setup += "setuptools.setup(name='p', packages=[], install_requires=[os.environ['NEEDS']])"
    prepare = ["export NEEDS=x==1", "cc -c b.c"]
    assert Build(tmp_path / "a", {"setup.py": setup}, prepare=prepare).requirements() == ["x==1"]
    unreached = Build(tmp_path / "b", {"setup.py": setup}, prepare=[*prepare, "NEEDS=y"])
    assert unreached.requirements() == [] and "without compiling" in capsys.readouterr().err


def test_the_preflight_finds_a_missing_build_requirement(tmp_path):
    with pytest.raises(UserError, match=r"(?s)fails before it compiles.*No module named 'Cython'"):
        Build(tmp_path, {"setup.py": "import Cython"}).requirements()


def test_a_build_that_replaces_triton_fails(tmp_path):
    install = f"mkdir /{PythonLayout().site_packages}/triton-9.dist-info"
    with pytest.raises(UserError, match=r"changed torch or triton: -> triton-9\.dist-info"):
        Build(tmp_path, prepare=[install]).wheel()


def test_a_package_can_install_files_and_take_its_source_from_the_root(tmp_path):
    spec, output = Build(tmp_path).spec, tmp_path / "files.tar"
    source = dataclasses.replace(spec.source, archives={}, root_folder="/usr/share/common-licenses")

    def install(*commands):
        build = dataclasses.replace(spec, source=source, install=list(commands))
        build_files(specs.BuildSpec(build, [], output))

    install('install -D BSD "$DESTDIR/opt/BSD"', 'mkfifo "$DESTDIR/opt/fifo"')
    with tarfile.open(output) as archive:
        assert archive.getnames() == ["./opt/BSD"]
        assert b"Regents" in archive.extractfile("./opt/BSD").read()
    with pytest.raises(UserError, match=r"put no file under \$DESTDIR"):
        install("install -D BSD /opt/BSD")


def test_a_build_that_reaches_for_the_network_fails(tmp_path, server):
    server.files["/x"] = b""
    reach = f"import urllib.request; urllib.request.urlopen('{server.url}/x')"
    exec(reach)
    with pytest.raises(UserError, match=r"(?s)Connection refused.*no network"):
        Build(tmp_path, {"setup.py": reach + PROJECT["setup.py"]}).wheel()
    assert len(server.requests) == 1


def test_a_build_that_reaches_for_a_host_header_fails(tmp_path):
    (header := tmp_path / "host.h").write_text("int host;\n")
    with pytest.raises(UserError, match=r"host\.h: No such file"):
        Build(tmp_path, {"b.c": f'#include "{header}"\n'}).wheel()


def test_the_callers_identity_does_not_reach_a_build(tmp_path, monkeypatch):
    monkeypatch.setenv("CFLAGS", "--leaked")
    show = 'echo "$(id -u) $(umask) $(date +%Z) $PWD $(uname -n) ${CFLAGS-}" > p.py'
    previous = os.umask(0o077)
    try:
        wheel = Build(tmp_path, prepare=[show]).wheel()
    finally:
        os.umask(previous)
    with zipfile.ZipFile(wheel) as archive:
        assert archive.read("p.py") == b"0 0022 UTC /build/src localhost \n"


def test_sharded_and_plain_builds_give_the_same_bytes(tmp_path):
    sharded = Build(tmp_path / "sharded")
    assert sharded.wheel(sharded.objects()).read_bytes() == Build(tmp_path).wheel().read_bytes()


def test_an_edit_changes_only_the_bundles_that_read_the_file(tmp_path):
    before = [bundle.read_bytes() for bundle in Build(tmp_path).bundles()]

    def changed(files):
        after = [bundle.read_bytes() for bundle in Build(tmp_path, files).bundles()]
        return [new for old, new in zip(before, after, strict=True) if old != new]

    assert changed({"p.py": "y = 1\n"}) == []
    [bundle] = changed({"deep/value.h": "#define VALUE 2\n"})
    assert b"/build/src/a.c" in bundle and b"/build/src/b.c" not in bundle


@pytest.mark.parametrize("optional", [False, True])
def test_replay_never_links_a_stale_object(tmp_path, optional):
    files = {"setup.py": SETUP % optional}
    objects = list(Build(tmp_path / "old", files).objects())
    with pytest.raises(UserError, match=r"No shard compiled /build/src/a\.c"):
        Build(tmp_path, files | {"deep/value.h": "#define VALUE 2\n"}).wheel(objects)


def test_a_compile_error_shows_the_file_and_the_compilers_message(tmp_path):
    with pytest.raises(UserError, match=r"(?s)/build/src/b\.c does not compile.*b\.c:1:\d+: error"):
        list(Build(tmp_path, {"b.c": "int b(void) { return nope; }\n"}).objects())


def test_a_program_that_the_build_runs_can_be_kept_out_of_the_shards(tmp_path):
    files = {"tool/gen.c": "int main(void) { return 0; }\n"}
    build = Build(tmp_path, files, prepare=["cc -c tool/gen.c -o gen.o", "cc gen.o", "./a.out"])
    with pytest.raises(UserError, match=r"build\.unsharded"):
        build.bundles()
    build = Build(tmp_path, files, prepare=build.spec.prepare, unsharded=["*/tool/*"])
    assert build.wheel(build.objects()).exists()


WHICH = """#if __has_include(<%s>)
int b(void) { return 3; }
#else
int b(void) { return 4; }
#endif
"""
USES = "#include <%s>\nint b(void) { return B; }\n"
ROOT_CHANGES = {
    "edited": (USES % "stdio.h", ["echo '#define B 5' >> /usr/include/stdio.h"]),
    "deleted": (WHICH % "netinet/ip.h", ["rm -r /usr/include/netinet"]),
    "only tested for": (WHICH % "new/new.h", ["install -Dm644 /dev/null /usr/include/new/new.h"]),
    "relinked to /tmp": (
        USES % "netinet/ip.h",
        [
            "mkdir /tmp/n; echo '#define B 6' > /tmp/n/ip.h",
            "cd /usr/include; rm -r netinet; ln -s /tmp/n netinet; cd -",
        ],
    ),
    "assembler": (
        PROJECT["b.c"],
        [
            """printf '#!/bin/sh\\nexec /usr/bin/as --defsym mark=7 "$@"' > /usr/local/bin/as""",
            "chmod +x /usr/local/bin/as",
        ],
    ),
    "compiler": (
        PROJECT["b.c"],
        [
            "real=$(realpath /usr/bin/gcc).real; mv $real /usr/bin/moved",
            """printf '#!/bin/sh\\nexec /usr/bin/moved "$@" -O0' > $real; chmod +x $real""",
        ],
    ),
    "library from shards": (
        PROJECT["b.c"],
        ["cc -fPIC -c b.c -o b.o", "cc -shared b.o -o /usr/lib/libb.so"],
    ),
}


@pytest.mark.parametrize("change", ROOT_CHANGES)
def test_shards_see_what_prepare_did_to_the_root(tmp_path, change):
    source, prepare = ROOT_CHANGES[change]
    sharded = Build(tmp_path / "sharded", {"b.c": source}, prepare=prepare)
    plain = Build(tmp_path, {"b.c": source}, prepare=prepare)
    assert sharded.wheel(sharded.objects()).read_bytes() == plain.wheel().read_bytes()


def test_files_that_no_compiler_reads_stay_out_of_the_bundles(tmp_path):
    unread = ["date +%N | tee /opt/data /tmp/data /usr/include/unread.h /usr/lib/module.py"]
    plain = [bundle.read_bytes() for bundle in Build(tmp_path).bundles()]
    assert [bundle.read_bytes() for bundle in Build(tmp_path, prepare=unread).bundles()] == plain
    assert b".real" not in b"".join(plain)


@pytest.mark.parametrize("step", ["wheel", "bundles"])
def test_a_killed_compiler_is_blamed_on_memory(tmp_path, step):
    prepare = ["printf '#!/bin/sh\\nkill -9 $$' > $(gcc -print-prog-name=cc1)"]
    with pytest.raises(UserError) as caught:
        getattr(Build(tmp_path, prepare=prepare), step)()
    assert "build.memory_gb" in caught.value.fix and "network" not in caught.value.fix


def test_a_compile_error_in_place_is_not_blamed_on_the_network(tmp_path):
    with pytest.raises(UserError, match=r"b\.c:1:\d+: error") as caught:
        Build(tmp_path, {"b.c": "int b(void) { return nope; }\n"}).wheel()
    assert "patch" in caught.value.fix and "network" not in caught.value.fix


@pytest.mark.parametrize("name", ["failures", "units/0.json"])
def test_a_link_written_by_a_build_is_not_followed(tmp_path, name):
    (outside := tmp_path / "outside").write_text("made-up text")
    with pytest.raises(UserError, match="symbolic link") as caught:
        Build(tmp_path, prepare=[f"ln -s {outside} /tmp/verlforge/{name}"]).bundles()
    assert "made-up text" not in str(caught.value)


class SplitBuild(Build):
    """Takes the steps that native_build.bzl declares for a recipe with `build.pass_through`."""

    def __init__(self, folder, patterns, must_match=True, **settings):
        super().__init__(folder, **settings)
        self.parts = [folder / f"{part}.tar.zst" for part in ("skeleton", "compiled", "python")]
        self.bytecode = folder / "bytecode.tar.zst"
        patterns = passing.Patterns(patterns, must_match)
        split_source(passing.SplitSpec(self.spec.root, self.spec.source, patterns, *self.parts))
        source = specs.Source("package.yaml", {}, {}, [], [], "")
        self.spec = dataclasses.replace(self.spec, source=source)

    def bundles(self):
        paths = [self.folder / f"{number}.bundle" for number in range(4)]
        recording = self.folder / "recording.tar"
        record_skeleton(
            passing.RecordSkeletonSpec(self.spec, self.parts[0], recording, self.bytecode)
        )
        fill_bundles(passing.FillBundlesSpec("package.yaml", recording, self.parts[1], paths))
        return paths

    def wheel(self, objects=()):
        draft, output = self.folder / "draft", self.folder / "out"
        bytecode = self.bytecode if objects else None
        build_parts(
            passing.BuildPartsSpec(self.spec, list(objects), draft, self.parts[:2], bytecode)
        )
        fill_wheel(passing.FillWheelSpec("package.yaml", draft, self.parts[2], output))
        [wheel] = output.glob("*.whl")
        return wheel


ALL_BUT_SETUP = ["**", "!setup.py"]
PATCH_B = "--- a/b.c\n+++ b/b.c\n@@ -1 +1 @@\n-int b(void) { return 2; }\n+int b;\n"


def test_pass_through_gives_the_same_bundles_and_wheel(tmp_path):
    files = {
        "c.c": '#include "one.h"\n#include "copy/two.h"\n// __has_include("unread.h")\nC c = D;',
        "one.h": "#pragma once\ntypedef int C;\n",
        "two.h": "#pragma once\nenum { D };\n",
        "unread.h": "int unread;\n",
    }
    prepare = ["install -D two.h copy/two.h"]
    settings = {"files": files, "patch": PATCH + PATCH_B, "prepare": prepare}
    plain, split = (
        Build(tmp_path, **settings),
        SplitBuild(tmp_path / "s", ALL_BUT_SETUP, **settings),
    )
    objects = list(split.objects())
    for bundle in plain.bundles():
        assert bundle.read_bytes() == (split.folder / bundle.name).read_bytes()
    assert split.wheel(objects).read_bytes() == plain.wheel().read_bytes()


def test_a_replay_gets_the_bytecode_of_the_roots_unchanged_modules(tmp_path):
    touch = "touch /opt/conda/lib/python3.12/this.py && python3 -c 'import this, p'"
    reused = f"test ${shim.MODE} = record || ls /tmp/bytecode/opt/conda/lib/*/*/pip/__init__*.pyc"
    build = SplitBuild(tmp_path, ["*.c"], prepare=[reused, touch])
    build.wheel(list(build.objects()))
    paths = [entry.path for entry in read_part(build.bytecode)]
    assert paths and all(path.startswith("bytecode/opt/conda/") for path in paths)
    assert not [path for path in paths if "/python3.12/this." in path]


def test_an_edit_changes_only_its_part_of_the_split_source(tmp_path):
    before = [part.read_bytes() for part in SplitBuild(tmp_path, ALL_BUT_SETUP).parts]

    def changed(**settings):
        after = SplitBuild(tmp_path, ALL_BUT_SETUP, **settings).parts
        return [p.name for p, old in zip(after, before, strict=True) if p.read_bytes() != old]

    assert changed(patch=PATCH) == ["python.tar.zst"]
    assert changed(patch=PATCH_B) == ["compiled.tar.zst"]
    assert changed(files={"deep/value.h": "#undef A"}) == ["skeleton.tar.zst", "compiled.tar.zst"]


def test_a_package_that_installs_files_gets_all_parts_and_sees_what_was_patched(tmp_path):
    build, output = SplitBuild(tmp_path, ALL_BUT_SETUP, patch=PATCH), tmp_path / "files.tar"
    install = ["[ p.py -nt b.c ]", 'install -D p.py "$DESTDIR/p.py"']
    spec = dataclasses.replace(build.spec, install=install)
    build_parts(passing.BuildPartsSpec(spec, [], output, build.parts))
    with tarfile.open(output) as archive:
        assert archive.extractfile("./p.py").read() == b"x = 2\n"


@pytest.mark.parametrize(
    ("command", "step", "problem"),
    [
        ("python p.py || true; exit", "bundles", r"ran \S+ p\.py"),
        ("python -c 'open(\"p.py\").read()'", "bundles", "UnicodeDecodeError"),
        ("echo >> b.c; cc -c b.c; exit", "bundles", r"changed or made /build/src/b\.c"),
        ("grep int b.c > c.c || true; cc -c c.c; exit", "replay", r"No shard compiled \S+/c\.c"),
        ("echo >> p.py", "wheel", r"p\.py is not a plain copy"),
    ],
)
def test_a_build_that_uses_a_passed_file_itself_fails(tmp_path, command, step, problem):
    build = SplitBuild(tmp_path, ALL_BUT_SETUP, prepare=[command])
    with pytest.raises(UserError, match=rf"(?s){problem}.*Fix: .*`build.pass_through`.*'!PATH'"):
        build.wheel(build.objects()) if step == "replay" else getattr(build, step)()


def test_a_pattern_must_match_except_in_a_checkout(tmp_path):
    message = r"package\.yaml: build\.pass_through: '!q\.py' matches no"
    with pytest.raises(UserError, match=message):
        SplitBuild(tmp_path, ["*.c", "!q.py"])
    SplitBuild(tmp_path, ["*.c", "!q.py"], must_match=False)
    spec = dataclasses.replace(Build(tmp_path).spec, install=["true"])
    with pytest.raises(UserError, match=message):
        check_source(
            passing.PatternsCheckSpec(spec, tmp_path / "out", passing.Patterns(["!q.py"], True))
        )


NOISE = [
    "/*",
    "*/",
    "/**/",
    "//",
    '"',
    "'",
    "\\",
    "\\\n",
    "\\ \r\n",
    "\n",
    "\r",
    " ",
    "#",
    "/",
    "*",
]
NOISE += ['R"(', ')"', 'u8R"x(', ')x"', 'xR"(', "1'0", "1.e+'a", "u8'a'", "'\"'", '"\\""', "a"]
DIRECTIVES = ["#define A", "#undef A", '#pragma push_macro("A")', '#pragma pop_macro("A")']
DIRECTIVES += ["#pragma unroll", "#warning ", "#define B ", "#include <d//0.h>"]


def random_code(rng):
    def noise():
        return "".join(rng.choices(NOISE, k=rng.choice([0, 0, 1, 3])))

    lines = []
    for number in range(5):
        include = f'{rng.choice(["#", " # ", "%:", "#/**/"])}include "d/{number}.h"'
        line = rng.choice(
            [include, include, f"#ifdef A\n{include}\n#endif", *rng.sample(DIRECTIVES, 2)]
        )
        if rng.random() < 0.2:
            line = line[: (cut := rng.randrange(len(line)))] + "\\\n" + line[cut:]
        lines += [noise() + line + noise(), noise()]
    return "\n".join([*lines, '// */ )" )x"\n']).encode()


def test_gcc_reads_the_same_files_for_random_code_and_for_its_stand_in(tmp_path, shared_store):
    root, rng = BuildRoot(shared_store, Build(tmp_path).spec.root, ""), random.Random(0)
    cases = {f"{number}.cc": random_code(rng) for number in range(250)}
    root.writer.write(file_entry(f"src/d/{number}.h", b"") for number in range(5))

    def files_read(contents):
        root.writer.write(file_entry(f"src/{name}", code) for name, code in contents.items())
        script = "for f in *.cc; do g++ -nostdinc -I. -E -MD $f &>/dev/null || rm -f ${f%cc}d; done"
        assert root.sandbox({}).run(["bash", "-c", script]).status == 0
        return {f"{path.stem}.cc": path.read_text() for path in root.folder.glob("src/*.d")}

    real = files_read(cases)
    reduced = {name: stand_in(name, code) for name, code in cases.items()}
    assert sum(reduced[name] != cases[name] for name in real) > 60  # The others are invalid.
    found = files_read(reduced)
    for name, listed in real.items():
        assert found.get(name) == listed, cases[name]

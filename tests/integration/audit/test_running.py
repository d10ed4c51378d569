"""The checks that run the image's code, on small packages in a real root with Python and gcc."""

import os

import pytest

from support.lab import SITE, Lab, locked_root
from verlforge.audit.image import Image
from verlforge.audit.report import audit, subject_of
from verlforge.config.audit import AuditSettings
from verlforge.core.errors import UserError

PYTHON = "/opt/conda/bin/python3.12"


@pytest.fixture(scope="module")
def trees(shared_store):
    return locked_root(shared_store, os.environ["LOCK"], "build:verl", "deb", "conda")


@pytest.fixture
def lab(shared_store, trees):
    lab = Lab(shared_store, trees)
    # The root's own packages are then not checked, which saves time.
    settings = "home = /opt/conda/bin\ninclude-system-site-packages = false\n"
    lab.write({"/venv/pyvenv.cfg": settings, "/venv/bin/activate": ""})
    (lab.top / "venv/bin/python").symlink_to(PYTHON)
    return lab


@pytest.fixture
def report(shared_store, trees, lab):
    """Audits with the virtual environment first on PATH, and more keys in the configuration."""

    def report(check, config=(), program="", **settings):
        env = {**lab.env, "PATH": f"/venv/bin:{lab.env['PATH']}"}
        config = {"Env": [f"{name}={value}" for name, value in env.items()], **dict(config)}
        image = Image(shared_store, {"config": config}, [], [*trees, lab.top], [])
        return audit(subject_of(image, AuditSettings(**settings), program=program), [check])

    return report


VENV = "/venv/lib/python3.12/site-packages"


def install(lab, name, files, requires=(), commands=(), site=VENV, python="/venv/bin/python"):
    info, commands = f"{name}-1.dist-info", dict(commands)
    rows = [*files, *(f"../../../bin/{command}" for command in commands)]
    entries = "".join(f"{command} = {target}\n" for command, target in commands.items())
    metadata = "".join(f"Requires-Dist: {text}\n" for text in requires)
    files = files | {
        f"{info}/METADATA": f"Name: {name}\nVersion: 1\n{metadata}",
        f"{info}/RECORD": "".join(f"{row},,\n" for row in rows),
        f"{info}/entry_points.txt": f"[console_scripts]\n{entries}",
    }
    lab.write({f"{site}/{path}": text for path, text in files.items()})
    for command, target in commands.items():
        module = target.partition(":")[0]
        script = f"#!{python}\nfrom {module} import main\nraise SystemExit(main())\n"
        lab.write({f"/venv/bin/{command}": script}, 0o755)


def relink(lab, target):
    (lab.top / "venv/bin/python").unlink()
    (lab.top / "venv/bin/python").symlink_to(target)


def texts(findings):
    return [f"{each.package}: {each.file}: {each.cause}" for each in findings]


def notes(report):
    return [note.text for note in report.notes if "not asked for" not in note.text]


def is_clean(report):
    return texts([*report.findings, *report.warnings]) == []


class TestPython:
    def test_a_sound_environment_passes(self, lab, report):
        lab.env["VIRTUAL_ENV"] = "/venv"
        install(lab, "app", {"app.py": ""})
        assert is_clean(report("python", {"Cmd": ["python"]}))

    def test_a_dangling_link_is_found_and_no_other_python_is_audited(self, lab, report):
        relink(lab, "/root/.local/bin/python3.12")
        lab.distribution("other", files={"other.py": "1/0"})
        [finding] = report("python").findings
        assert finding.file == "/venv/bin/python"
        assert "a link to /root/.local/bin/python3.12, which does not exist" in finding.cause
        assert is_clean(imports := report("imports"))
        assert "/venv/bin/python is broken" in notes(imports)[0]

    def test_an_environment_with_no_python_is_found(self, lab, report):
        (lab.top / "venv/bin/python").unlink()
        assert "has no Python" in report("python").findings[0].cause

    def test_a_python_that_is_not_executable_is_found(self, lab, report):
        lab.write({"/venv/bin/python3": ""})
        [finding] = report("python").findings
        assert finding.fix == "run `chmod +x /venv/bin/python3`, or remove it."

    def test_a_python_that_does_not_start_is_found(self, lab, report):
        lab.env["PYTHONHOME"] = "/gone"
        [finding] = report("python").findings
        assert "does not start" in finding.cause and "encodings" in finding.cause
        with pytest.raises(UserError, match="failed in the image"):
            report("python", program=PYTHON)

    def test_packages_for_another_version_are_found(self, lab, report):
        install(lab, "app", {"app.py": ""}, site="/venv/lib/python3.11/site-packages")
        [finding] = report("python").findings
        assert "for python3.11, and /venv/bin/python is Python 3.12" in finding.cause

    def test_an_environment_that_is_not_in_use_is_a_warning(self, lab, report):
        lab.env["VIRTUAL_ENV"] = "/gone"
        found = report("python")
        assert (found.findings, [each.file for each in found.warnings]) == ([], ["/gone"])

    def test_a_standard_module_without_its_library_is_found(self, lab, report):
        lab.write({"/opt/conda/lib/liblzma.so.5": ""})
        [finding] = report("python").findings
        assert "module lzma does not import" in finding.cause and "liblzma" in finding.fix

    @pytest.mark.parametrize(
        ("config", "cause"),
        [
            ({"Entrypoint": ["/gone.sh"], "Cmd": ["bash"]}, "ENTRYPOINT cannot start: it does not"),
            ({"Cmd": ["/bin/sh", "-c", "exec serve --port=1"]}, "CMD cannot start: it is not on"),
            ({"Cmd": ["./dos.sh"], "WorkingDir": "/app"}, "carriage return"),
            ({"Cmd": ["/app/zsh.sh"]}, "its first line names zsh"),
        ],
    )
    def test_a_container_must_be_able_to_start(self, lab, report, config, cause):
        lab.write({"/app/dos.sh": "#!/bin/sh\r\n", "/app/zsh.sh": "#!/usr/bin/env zsh\n"}, 0o755)
        [finding] = report("python", config).findings
        assert cause in finding.cause


class TestCommands:
    def test_each_way_of_not_starting_is_found(self, lab, report):
        sources = {
            "loads": "import pkg_resources",
            "lazy": "def main(): from json import gone",
            "dated": "raise ImportError('lib>=2 is required. Try: pip install lib -U')",
            "renamed": "def run(): pass",
            "helps": "import argparse\ndef main():\n  p = argparse.ArgumentParser()\n"
            "  p.add_argument('-a', help='100%'); p.parse_args()",
        }
        for name, source in sources.items():
            install(lab, name, {f"_{name}.py": source}, commands={name: f"_{name}:main"})
        install(lab, "moved", {}, commands={"moved": "json:main"}, python="/build/bin/python")
        found = {each.package: each for each in report("commands").findings}
        assert found.keys() == {*sources, "moved"}
        assert found["loads"].file == f"{VENV}/_loads.py"
        assert "install setuptools<82" in found["loads"].fix
        assert "`lazy --help` fails: ImportError" in found["lazy"].cause
        assert "names /build/bin/python, which is missing" in found["moved"].cause

    def test_what_a_healthy_command_may_do_is_no_finding(self, lab, report):
        sources = {
            "usage": "def main(): return 2",
            "killall": "def main(): import gone",
            "gpu": "import ctypes; ctypes.CDLL('libcuda.so.1')",
            "extra": "import yaml",
            "device": "raise RuntimeError('Found no device.')",
            "advises": "raise ImportError('Run pip install advises[cli].')",
            "reads": "import sys\ndef main(): open(sys.argv[1])",
        }
        for name, source in sources.items():
            commands = {name: f"{name}:main"}
            install(lab, name, {f"{name}.py": source}, ["PyYAML; extra == 'cli'"], commands)
        found = report("commands")
        assert (found.findings, [each.package for each in found.warnings]) == (
            [],
            ["device", "reads"],
        )
        assert notes(found) == [
            "`advises`, which needs an extra",
            "`extra`, which needs yaml",
            "`gpu`, which needs a GPU or its driver",
        ]

    def test_a_required_package_is_checked_if_it_matters_or_the_image_starts_it(self, lab, report):
        install(lab, "app", {}, ["ray", "lib"])
        for name in ("ray", "lib"):
            install(lab, name, {f"{name}.py": "1/0"}, commands={name: f"{name}:main"})
        assert [each.package for each in report("commands").findings] == ["ray"]
        found = report("commands", {"Entrypoint": ["lib"]}).findings
        assert [each.package for each in found] == ["lib", "ray"]

    @pytest.mark.parametrize("arguments", [["-m", "serve"], ["-u", "serve.py"]])
    def test_the_images_own_program_must_start(self, lab, report, arguments):
        config = {"Cmd": ["python", *arguments], "WorkingDir": "/app"}
        assert report("commands", config).findings == []  # It may be mounted.
        lab.write({"/app/serve.py": "import near, gone", "/app/near.py": ""})
        [finding] = report("commands", config).findings
        assert "No module named 'gone'" in finding.cause


class TestSmoke:
    def test_a_shipped_call_runs_and_can_be_replaced_or_skipped(self, lab, report):
        install(lab, "uvloop", {"uvloop.py": "def new_event_loop(): raise OSError('no')"})
        assert texts(report("smoke").findings) == [
            f"uvloop: {VENV}/uvloop.py: the call uvloop fails: OSError: no"
        ]
        for change in ({"skip": True}, {"code": "import uvloop"}):
            assert is_clean(report("smoke", smoke_calls=[{"name": "uvloop", **change}]))

    def test_a_users_calls_give_findings_warnings_and_notes(self, lab, report):
        install(lab, "app", {"app.py": ""})
        calls = [
            {"name": "fails", "packages": "app", "code": "import app; app.go()", "fix": "pin it."},
            {"name": "crashes", "code": "import os; os.abort()"},
            {"name": "hangs", "code": "import time; time.sleep(999)", "seconds": 1},
            {"name": "newer", "packages": ["app>1"], "code": "1/0"},
            {"name": "exits", "code": "raise SystemExit"},
            {"name": "ray-int", "skip": True},
        ]
        found = report("smoke", smoke_calls=calls)
        typo, crash, failure = found.findings
        assert typo.fix == "remove that entry, or name ray-init."
        assert crash.cause == "the call crashes fails: Python dies of SIGABRT"
        assert (failure.package, failure.fix) == ("app", "pin it.")
        assert [each.cause for each in found.warnings] == ["the call hangs: did not end in 1 s"]
        assert notes(found) == ["the call newer, because the image lacks app>1"]

    def test_a_download_at_the_first_call_is_a_warning_that_names_the_host(self, lab, report):
        source = "from urllib.request import urlopen\ndef new_event_loop(): urlopen('https://127.0.0.9/a')"
        install(lab, "uvloop", {"uvloop.py": source})
        found = report("smoke")
        assert found.findings == [] and "downloads from 127.0.0.9" in found.warnings[0].cause

    def test_code_that_counts_on_uvloop_to_make_a_loop_is_found(self, lab, report):
        uvloop = "import asyncio\nfrom asyncio import new_event_loop\n"
        uvloop += "class EventLoopPolicy(asyncio.DefaultEventLoopPolicy):\n  "
        engine = "import asyncio\ndef generate(work):\n  asyncio.get_event_loop().run_forever()"
        files = {"app/__init__.py": "import uvloop\nuvloop.install()", "app/engine.py": engine}
        install(lab, "app", files)
        install(lab, "uvloop", {"uvloop.py": f"{uvloop}def get_event_loop(_): raise RuntimeError"})
        [finding] = texts(report("smoke").findings)
        assert finding.startswith(f"app: {VENV}/app/engine.py: line 3: ")
        install(lab, "uvloop", {"uvloop.py": f"{uvloop}pass"})
        assert is_clean(report("smoke"))


class TestImportOrder:
    @pytest.fixture
    def build(self, lab):
        """Compiles libraries, each from a path, a line of C and the linker's options."""

        def build(*libraries):
            lab.shell(
                "\n".join(
                    f"mkdir -p $(dirname {path}); echo '{source}' | cc -shared -fPIC -x c - "
                    f"-x none -o {path} -Wl,-soname,$(basename {path}),-rpath,'$ORIGIN' {options}"
                    for path, source, options in libraries
                )
            )
            lab.write({f"{VENV}/built.pth": SITE})

        return build

    def package(self, lab, name, library, mode="RTLD_LOCAL", then=""):
        source = f"import ctypes\nlib = ctypes.CDLL('{SITE}/{library}', ctypes.{mode})\n{then}"
        lab.distribution(name, files={f"{name}.py": source}, built=[library])

    def test_an_older_copy_of_a_library_is_found(self, lab, report, build):
        build(
            ("old/libx.so.1", "int a(void) {return 1;}", ""),
            ("new/libx.so.1", "int a(void) {return 1;} int b(void) {return 2;}", ""),
            ("new/liba.so", "int a(void); int use(void) {return a();}", "new/libx.so.1"),
            ("new/libb.so", "int b(void); int use(void) {return b();}", "new/libx.so.1"),
        )
        self.package(lab, "early", "old/libx.so.1")
        self.package(lab, "modest", "new/liba.so")
        self.package(lab, "late", "new/libb.so")
        [finding] = report("import-order").findings
        assert (finding.package, finding.file) == ("early", f"{SITE}/old/libx.so.1")
        assert finding.cause.startswith("importing late fails after `import early`")
        assert finding.fix.startswith(f"set LD_PRELOAD={SITE}/new/libx.so.1 ")
        lab.env["LD_PRELOAD"] = f"{SITE}/new/libx.so.1"
        assert is_clean(report("import-order"))

    @pytest.mark.parametrize(
        ("library", "then", "cause"),
        [
            ("libother.so", "assert lib.use()", "so that it shadows"),
            ("libgpu_stub.so", "", "libuser.so takes count from it and not from"),
        ],
    )
    def test_a_global_library_that_shadows_another_is_found(
        self, lab, report, build, library, then, cause
    ):
        build(
            (library, "int count(void) {return 0;}", ""),
            ("libgpu.so", "int count(void) {return 8;}", ""),
            ("libuser.so", "int count(void); int use(void) {return count();}", "libgpu.so"),
        )
        self.package(lab, "user", "libuser.so", then=then)
        self.package(lab, "early", library, "RTLD_GLOBAL")
        [finding] = report("import-order").findings
        assert finding.package == "early" and cause in finding.cause
        self.package(lab, "early", library)
        assert is_clean(report("import-order"))


class TestSecondPackages:
    def test_one_for_an_absent_extra_or_integration_is_no_fault(self, lab, report):
        install(lab, "app", {"app.py": "", "app_airflow.py": "import airflow"})
        install(lab, "tool", {"core.py": "", "plots.py": "import PIL"}, ["pillow; extra=='plot'"])
        assert is_clean(found := report("imports"))
        assert notes(found) == [
            "`import app_airflow`, which needs airflow",
            "`import plots`, which needs PIL",
        ]

    @pytest.mark.parametrize(
        "source", ["import plots", "raise ImportError('The git executable must be in your $PATH')"]
    )
    def test_a_requirement_that_lacks_an_extra_or_a_program_fails_only_if_it_is_used(
        self, lab, report, source
    ):
        install(lab, "helper", {"helper.py": source}, ["plots; extra=='test'"])
        install(lab, "app", {"app.py": ""}, ["helper"])
        found = report("imports")
        assert found.findings == [] and [each.package for each in found.warnings] == ["helper"]
        assert len(report("imports", packages=["helper"]).findings) == 1
        install(lab, "app", {"app.py": "import helper"}, ["helper"])
        assert len(report("imports").findings) == 1

    def test_other_failures_stay_findings(self, lab, report):
        install(lab, "main", {"main.py": "import gone_1", "main_util.py": ""})
        install(lab, "needs", {"needs.py": "", "needs_b.py": "import gone_2"}, ["gone-2"])
        install(lab, "part", {"part/__init__.py": "", "part_b.py": "import part.gone"})
        install(lab, "wrong", {"wrong.py": "", "wrong_b.py": "1/0"})
        found = report("imports").findings
        assert [each.package for each in found] == ["main", "needs", "part", "wrong"]

"""`names` and `calls` on small packages, in an image that someone else built."""

import dataclasses
import os

import pytest

from support.lab import SITE, Lab, locked_root
from verlforge.audit.image import Image
from verlforge.audit.report import audit, subject_of
from verlforge.config.audit import AuditSettings

LIB = "def run(a, b=1): pass\nclass Base:\n  def __init__(self, a): pass\n"
LIB += "class Error(Exception):\n  def __init__(self, text, code): pass\n"


@pytest.fixture(scope="module")
def trees(shared_store):
    return locked_root(shared_store, os.environ["LOCK"], "build:verl", "deb", "conda")


@pytest.fixture
def lab(shared_store, trees):
    lab = Lab(shared_store, trees)
    lab.distribution("lib", files={"lib/__init__.py": LIB})
    # This keeps the root's own tools from being chosen, which would only cost time.
    lab.distribution("root", requires=["pip", "setuptools", "wheel", "packaging"])
    return lab


def causes(findings):
    return sorted(finding.cause.partition(": ")[2] for finding in findings)


def gone(findings):
    return {cause.split()[0].rpartition(".")[2] for cause in causes(findings)}


def test_refused_calls_are_found_with_their_cause_and_a_fix(lab, monkeypatch):
    source = """import lib
from lib import run
def f():
  run(1, old=2), run(), run(1, 2, 3), run(1, a=1), run(1, b=2), lib.gone(1)
  raise lib.Error("text")
class Mine(lib.Base):
  def __init__(self): super().__init__(1, app=2)
  def template(self): lib.Base.__init__()
"""
    lab.distribution("app", files={"app.py": source}, requires=["lib"])
    commands, run = [], Image.run
    monkeypatch.setattr(Image, "run", lambda *given: commands.append(given[1]) or run(*given))
    report = lab.report("names", "calls")
    assert causes(report.findings) == [
        "lib.Base.__init__ of lib 1 does not accept the keyword argument app",
        "lib.gone does not exist in lib 1",
        "lib.run of lib 1 does not accept the keyword argument old",
        "lib.run of lib 1 gets 1 positional argument too many",
        "lib.run of lib 1 gets the argument a both by position and by keyword",
        "lib.run of lib 1 needs the argument a, which the call leaves out",
    ]
    assert {(f.package, f.file, f.fix) for f in report.findings} == {
        ("app", f"{SITE}/app.py", "patch app, or pin it and lib to compatible versions.")
    }
    assert causes(report.warnings) == [
        "lib.Error of lib 1 needs the argument code, which the call leaves out"
    ]
    assert sum("usage_probe" in str(command) for command in commands) == 1


def test_what_nothing_requires_is_covered_with_its_commands(lab):
    files = {
        "app-1.dist-info/entry_points.txt": "[console_scripts]\napp = _app.cli:main\n",
        "_app/__init__.py": "",
        "_app/cli.py": "import lib\nif __name__ == '__main__': lib.entry",
        "_app/more.py": "from lib import more",
        "../../../bin/tool": "#!/usr/bin/env python3\nfrom lib import script",
        "../../../bin/shell": "#!/bin/sh\nfrom lib import shell",
    }
    lab.write({os.path.normpath(f"{SITE}/{path}"): text for path, text in files.items()})
    lab.distribution("app", requires=["middle"], built=list(files))
    lab.distribution("middle", files={"middle.py": "from lib import required"})
    assert gone(lab.report("names").findings) == {"entry", "more", "script"}


def test_the_script_that_the_image_starts_is_covered(lab, shared_store, trees):
    lab.distribution("other", files={"other.py": ""})
    lab.write({"/app/main.py": "import lib, other\nlib.run(), other.local", "/app/other.py": ""})
    settings = {"Env": [f"PATH={lab.env['PATH']}"], "WorkingDir": "/app"}
    config = {"config": settings | {"Cmd": ["sh", "-c", "python main.py"]}}
    subject = subject_of(Image(shared_store, config, [], [*trees, lab.top], []), AuditSettings())
    [finding] = audit(subject, ["names", "calls"]).findings
    assert dataclasses.astuple(finding)[:3] == ("calls", "(the image's command)", "/app/main.py")


def test_a_corner_that_few_reach_is_a_warning_until_the_package_is_named(lab):
    sources = {
        "__init__": "from .a.b import used\nif is_new: new_way()\ndef _dead():\n  lib.dead",
        "a/b/used": "lib.used",
        "a/b/unused": "lib.unused",
        "a/plug_in": "extra.optional",
        "top": "extra.top\ndef new_way():\n  lib.new\nif TORCH_2: lib.flagged\nlib.base",
        "_vendor/copy": "lib.vendored",
    }
    files = {f"app/{name}.py": f"import lib, extra\n{text}" for name, text in sources.items()}
    lab.distribution("app", files=files, requires=["lib", "extra; extra == 'x'"])
    lab.distribution("extra", files={"extra.py": ""})
    report = lab.report("names")
    assert gone(report.findings) == {"used", "top"}
    assert gone(report.warnings) == {"base", "dead", "flagged", "new", "optional", "unused"}
    assert gone(lab.report("names", packages=["app"]).warnings) == {"dead", "flagged"}


def test_what_another_build_or_device_would_have_is_no_finding(lab):
    tried = "try: from absent import ProcessGroupNCCL\nexcept ImportError: pass"
    torch = {
        "torch/__init__.py": "",
        "torch/xpu.py": "",
        "torch/distributed/__init__.py": "if True: from .c10d import *",
        "torch/distributed/c10d.py": tried,
    }
    lab.distribution("torch", files=torch)
    lab.distribution("other", files={"other.py": tried})
    source = "import torch, other\ntorch.xpu.FloatTensor, torch.mlu, other.ProcessGroupNCCL\n"
    source += "torch.distributed.ProcessGroupNCCL, torch.distributed.gone"
    lab.distribution("app", files={"app.py": source})
    report = lab.report("names", packages=["app"])
    assert causes(report.findings) == ["torch.distributed.gone does not exist in torch 1"]
    assert causes(report.warnings) == ["other.ProcessGroupNCCL does not exist in other 1"]
    waiver = {"check": "names", "package": "app", "match": ["NCCL", "gone"], "reason": "Why."}
    report = lab.report("names", waivers=[waiver])
    assert (report.findings, report.warnings, len(report.waived)) == ([], [], 3)


def test_a_shared_folder_is_not_taken_for_one_packages_own(lab):
    files = {"space/a/x.py": "from lib import own", "app-1.dist-info/top_level.txt": "space"}
    lab.distribution("app", files=files, requires=["part", "lib"])
    lab.distribution("part", files={"space/b/__init__.py": "from lib import of_part"})
    assert gone(lab.report("names").findings) == {"own"}


def test_an_absent_part_of_a_declared_namespace_is_no_fault(lab):
    declaration = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)\n"
    lab.distribution("sdk", files={"firm/__init__.py": declaration})
    lab.distribution("whole", files={"whole/__init__.py": declaration + "x = 1"})
    source = "from firm import a\nfrom firm.agents import b\nfrom whole import part"
    lab.distribution("app", files={"app.py": source})
    assert gone(lab.report("names").findings) == {"part"}


def test_a_spelling_that_was_removed_is_a_finding(lab):
    source = "nan = 1\ndef __getattr__(name): raise AttributeError(f'{name} was removed')"
    lab.distribution("numbers2", files={"numbers2.py": source})
    lab.distribution("app", files={"app.py": "import numbers2\nnumbers2.NaN"})
    assert gone(lab.report("names").findings) == {"NaN"}

"""Published packages that import and then fail when they run, each with a repaired twin."""

import os
import zipfile
from pathlib import Path

import pytest

from support.lab import Lab, downloaded
from verlforge.archive.python_layout import PythonLayout
from verlforge.core.lockfile import read_lock
from verlforge.sandbox.trees import package_trees

LAYOUT = PythonLayout(version="3.10")
SITE = f"/{LAYOUT.site_packages}"


def locked(variable, *kinds):
    return read_lock(Path(os.environ[variable])).files("image", *kinds)


@pytest.fixture(scope="module")
def image(shared_store):
    """Makes a root with the wheels whose names `wanted` accepts, with some of them repaired."""

    def image(wanted, repaired=()):
        wheels = {file.name: file for file in locked("LOCK", "wheel") if wanted(file.name)}
        wheels |= {f.name: f for f in locked("REPAIRED", "wheel") if f.name in repaired}
        trees = []
        for files in filter(None, (locked("LOCK", "deb", "conda"), list(wheels.values()))):
            paths = downloaded(shared_store, files)
            hashes = dict(zip(paths, (file.sha256 for file in files), strict=True))
            trees += package_trees(shared_store, hashes, LAYOUT)
        return Lab(shared_store, trees)

    return image


def only(*names):
    return lambda name: name in names


def with_ray(name):
    return name not in ("sglang", "openai-harmony", "pyarrow", "uvloop")


def is_clean(report):
    return [*report.findings, *report.warnings] == []


def test_the_commands_of_ray_and_tensorboard_do_not_start(image):
    lab = image(with_ray)
    ray, tensorboard = lab.report("commands").findings
    assert ray.package == "ray" and "is not a valid Sentinel" in ray.cause
    assert "click 8.3.0" in ray.fix
    assert "No module named 'pkg_resources'" in tensorboard.cause
    assert "setuptools<82" in tensorboard.fix
    assert is_clean(image(with_ray, ["click", "tensorboard"]).report("commands"))


def test_rays_agent_does_not_load_beside_an_old_opentelemetry_proto(image):
    found = image(with_ray).report("smoke")
    [finding] = [each for each in found.findings if "ray-agent" in each.cause]
    # On a busy machine, Ray may give up before its agent has logged the error.
    [start] = [each for each in [*found.findings, *found.warnings] if "ray-init" in each.cause]
    assert start.doubtful or "Descriptors cannot be created" in start.cause
    assert "ray-agent fails: TypeError: Descriptors cannot be created" in finding.cause
    assert "opentelemetry-proto 1.11.1" in finding.fix
    assert image(with_ray, ["opentelemetry-proto"]).report("smoke").findings == []


def test_sglang_counts_on_a_loop_that_uvloop_0_22_does_not_make(image):
    [finding] = image(only("sglang", "uvloop")).report("smoke").findings
    assert finding.file == f"{SITE}/sglang/srt/entrypoints/engine.py"
    assert "There is no current event loop" in finding.cause and "uvloop<0.22" in finding.fix
    assert is_clean(image(only("sglang"), ["uvloop"]).report("smoke"))


def test_harmony_needs_a_vocabulary_that_it_does_not_ship(image, shared_store):
    lab = image(lambda name: name.startswith(("openai", "pydantic", "typing", "annotated")))
    report = lab.report("smoke")
    assert report.findings == [] and "as it downloads from" in report.warnings[0].cause
    lab.env["TIKTOKEN_ENCODINGS_BASE"] = "/encodings"
    [finding] = lab.report("smoke").findings
    assert "HarmonyError" in finding.cause and "o200k_base.tiktoken" in finding.fix
    litellm = [file for file in locked("REPAIRED", "wheel") if file.name == "litellm"]
    with zipfile.ZipFile(*downloaded(shared_store, litellm)) as wheel:
        # tiktoken's cache names it after a hash of its URL.
        [name] = [n for n in wheel.namelist() if "/tokenizers/fb374d41" in n]
        lab.write({"/encodings/o200k_base.tiktoken": wheel.read(name).decode()})
    assert is_clean(lab.report("smoke"))


def test_pyarrow_loads_a_libstdcxx_that_is_too_old_for_condas_icu(image):
    lab = image(only("pyarrow"))
    assert lab.findings("imports") == []
    [finding] = lab.report("import-order").findings
    assert finding.package == "libstdc++6"
    assert "fails after `import pyarrow`" in finding.cause and "not found" in finding.cause
    lab.env["LD_PRELOAD"] = finding.fix.removeprefix("set LD_PRELOAD=").split()[0]
    assert is_clean(lab.report("import-order"))


def test_an_environment_is_copied_without_the_python_that_made_it(image):
    lab = image(only())
    lab.shell("ln -s /opt/conda /tmp/python; /tmp/python/bin/python -m venv --without-pip /out/v")
    lab.env["PATH"] = f"/{PythonLayout().site_packages}/v/bin:{lab.env['PATH']}"
    [finding] = lab.report("python").findings
    assert "it is a link to /tmp/python/bin/python, which does not exist" in finding.cause
    lab.shell("/opt/conda/bin/python -m venv --without-pip --clear /out/v")
    assert is_clean(lab.report("python"))

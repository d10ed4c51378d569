"""The upstream stacks and recipes, against PyPI's releases that are nearest to their commits."""

import os
import subprocess
import sys
import tarfile
import zipfile

import pytest
from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from support.shipped import inside_shipped
from verlforge.config.definition import load_definition
from verlforge.config.source_set import SourceSet
from verlforge.core.host.settings import load_settings
from verlforge.lock.context import LockContext
from verlforge.lock.indexes import PythonIndexes
from verlforge.lock.provided import Provided, provided_by_recipe
from verlforge.lock.uv import Uv
from verlforge.lock.wheels import WheelRequest, WheelResolver

# Runs each generator as if the file system listed folders in ascending or descending order.
GENERATE = """
import contextlib, os, pathlib, runpy, sys
import pandas
generators = sorted(pathlib.Path("hsa").rglob("codegen.py"))
output, descending, scandir = pathlib.Path(sys.argv[1]), sys.argv[2] == "True", os.scandir
os.scandir = lambda path: contextlib.nullcontext(
    sorted(scandir(path), key=lambda entry: entry.name, reverse=descending)
)
for generator in generators:
    if "glob.glob" in generator.read_text():
        (output / generator.parent).mkdir(parents=True)
        sys.argv = [str(generator), "--output_dir", str(output / generator.parent)]
        runpy.run_path(str(generator), run_name="__main__")
"""


@pytest.fixture(scope="module")
def uv(shared_store):
    context = LockContext(load_settings(), shared_store)
    return Uv(context, PythonIndexes(context, {}), "3.12", "2.35")


@pytest.fixture
def stack(tmp_path, monkeypatch):
    with inside_shipped(tmp_path / "shipped", monkeypatch):
        yield lambda name: load_definition(name, SourceSet.UPSTREAM)


def sdist(uv, name, version):
    return uv.context.downloaded([uv.indexes.sdist(name, version, "the test")])[0]


def python_with(uv, folder, *requirements):
    """Returns a function that runs Python with these packages and no others."""
    folder.mkdir()
    assert uv.pip(folder, "the test", "install", "--target=site", *requirements).status == 0
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(folder / "site")}
    return lambda *words, cwd=folder: subprocess.run(
        [sys.executable, "-B", *words], env=env, cwd=cwd, check=True
    )


def shell(commands, folder):
    subprocess.run(["bash", "-euo", "pipefail", "-c", "\n".join(commands)], cwd=folder, check=True)


def contents(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def resolve(uv, definition):
    """Placeholders stand for what comes from conda, from AMD or with a base image."""
    stack, provided = definition.stack, []
    for recipe in definition.recipes.values():
        if recipe.requires_file:
            provided.append(provided_by_recipe(recipe, sdist(uv, "vllm", "0.21.0"), "the test"))
        elif not recipe.build.install:
            source = recipe.source
            provided.append(Provided(source.name, source.version, recipe.requires or []))
    by_url = [wheel.url for wheel in map(Requirement, stack.wheels) if wheel.url]
    releases = [parse_wheel_filename(url.rpartition("/")[2])[:2] for url in by_url]
    releases = releases or [("torch", "2.10.0"), ("torchvision", "0.25.0"), ("triton", "3.6.0")]
    request = WheelRequest(
        str(definition.stack_file),
        [text for text in stack.wheels if not Requirement(text).url],
        [*provided, *(Provided(name, str(version), []) for name, version in releases)],
        [*stack.constraints, *(spec for spec in stack.conda if "<" in spec)],
        stack.overrides,
        stack.exclude,
        stack.without_requirements,
    )
    return {file.name: file.version for file in WheelResolver(uv).resolve(request)}


@pytest.mark.parametrize("name", ["rocm", "trtllm", "verl_ci"])
def test_the_stack_resolves_to_a_pyarrow_that_loads_beside_its_numpy(uv, stack, tmp_path, name):
    versions = resolve(uv, definition := stack(name))
    if definition.stack.vendor != "cuda":
        assert [package for package in versions if package.startswith(("cuda-", "nvidia-"))] == []
    pins = [f"{package}=={versions[package]}" for package in ("numpy", "pyarrow")]
    python = python_with(uv, tmp_path / "python", *pins)
    python("-c", "import numpy, pyarrow; assert pyarrow.array(numpy.arange(3))[2].as_py() == 2")


@pytest.mark.parametrize(
    ("name", "release"), [("verl_ci", "0.7.1"), ("verl_ci", "0.8.0"), ("rocm", "0.9.0")]
)
def test_verls_wheel_has_every_file_of_the_package(uv, stack, tmp_path, name, release):
    with tarfile.open(sdist(uv, "verl", release)) as archive:
        archive.extractall(tmp_path, filter="data")
    source, recipe = tmp_path / f"verl-{release}", stack(name).recipes["verl"]
    # The sdist has already lost such files, which the git tree has.
    for path in ("verl/loose/deeper/code.py", "verl/loose/settings.yaml", "verl/utils/table.json"):
        (source / path).parent.mkdir(parents=True, exist_ok=True)
        (source / path).write_text("{}")
    files = contents(source / "verl")
    for edit in recipe.edits:
        before, after = (source / edit.file).read_text().split(edit.old)
        (source / edit.file).write_text(before + edit.new + after)
    python = python_with(uv, tmp_path / "python", *recipe.build.wheels)
    python("-c", "import setuptools.build_meta as b; b.build_wheel('dist')", cwd=source)
    with zipfile.ZipFile(*source.glob("dist/*.whl")) as wheel:
        wheel.extractall(tmp_path / "installed")
    assert contents(tmp_path / "installed/verl") == files


def test_aiters_generators_write_the_same_headers_in_any_directory_order(uv, stack, tmp_path):
    with tarfile.open(sdist(uv, "amd-aiter", "0.1.7.post2.dev18")) as archive:
        inputs = [m for m in archive if "/hsa/" in m.name and m.name.endswith((".py", ".csv"))]
        archive.extractall(tmp_path, inputs, filter="data")
    [source] = tmp_path.glob("amd_aiter-*/aiter_meta")
    python = python_with(uv, tmp_path / "python", "pandas")

    def headers(label, descending):
        python("-c", GENERATE, str(tmp_path / label), str(descending), cwd=source)
        return contents(tmp_path / label)

    ascending = headers("ascending", False)
    assert headers("descending", True) != ascending
    commands = stack("rocm").recipes["aiter"].build.prepare
    shell([command for command in commands if "prebuild.py" not in command], source)
    assert headers("a", True) == headers("b", False)

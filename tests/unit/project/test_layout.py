"""Imports follow the way of the data, and each library has the modules that it imports."""

import ast
from pathlib import Path

import pytest

TOP = Path("tools/verlforge")
ORDER = ["core", "archive", "config", "sandbox", "download", "lock", "plan", "native", "oci"]
ORDER += ["audit", "testing", "importing", "cli"]


def imported(file):
    """The files of verlforge, and the other top-level modules, that a file imports."""
    names = set()
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    files = {TOP.parent / f"{name.replace('.', '/')}.py" for name in names}
    return set(filter(Path.is_file, files)), {name.partition(".")[0] for name in names}


def libraries():
    found = {}
    names = {
        "glob": lambda patterns, **_: [
            str(f.relative_to(TOP)) for p in patterns for f in TOP.glob(p)
        ],
        "py_library": lambda name, srcs, deps=(), **_: found.update({name: (srcs, deps)}),
        **dict.fromkeys(("load", "package", "filegroup"), lambda *_, **__: None),
    }
    exec((TOP / "BUILD.bazel").read_text(), names)
    return found


LIBRARIES = libraries()


def files_of(library):
    srcs, deps = LIBRARIES[library]
    return {TOP / src for src in srcs}.union(*(files_of(d[1:]) for d in deps if d[0] == ":"))


@pytest.mark.parametrize("package", ORDER)
def test_a_package_imports_only_from_those_before_it(package):
    allowed = ORDER[: ORDER.index(package) + 1]
    for file in (TOP / package).rglob("*.py"):
        own, others = imported(file)
        assert [str(f) for f in own if f.parts[2] not in allowed] == [], file
        if package not in ("download", "cli"):  # `load` talks to Docker's daemon.
            assert not others & {"requests", "urllib3", "huggingface_hub"}, file


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_library_has_every_module_that_it_imports(library):
    files = files_of(library)
    needed = {each for file in files if file.suffix == ".py" for each in imported(file)[0]}
    assert sorted(map(str, needed - files)) == []

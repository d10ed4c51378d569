"""The command that pip installs, as far as it works without installing anything."""

import ast
import re
import sys
from importlib import metadata, util
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from verlforge.cli.__main__ import STANDALONE
from verlforge.cli.launcher import standalone
from verlforge.download.toolchain import wheels

DISTRIBUTIONS = {
    "debian": "python-debian",
    "elftools": "pyelftools",
    "packageurl": "packageurl-python",
    "rattler": "py-rattler",
    "yaml": "pyyaml",
}


def pinned():
    return set(re.findall(r"(?m)^([\w.-]+)==", wheels.pins_of(standalone.PACKAGES)))


def test_it_installs_every_package_that_its_commands_import():
    top = Path(util.find_spec("verlforge").origin).parents[1]
    modules = [f"verlforge.cli.{name}" for name in STANDALONE]
    for module in modules:
        if (file := top / f"{module.replace('.', '/')}.py").is_file():
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    parents = [node.module] if isinstance(node, ast.ImportFrom) else []
                    names = [*parents, *(".".join([*parents, alias.name]) for alias in node.names)]
                    modules += [name for name in names if name not in modules]
    others = {name.partition(".")[0] for name in modules} - {"verlforge", *sys.stdlib_module_names}
    needed = {DISTRIBUTIONS.get(name, canonicalize_name(name)) for name in others}
    assert "pyelftools" in needed and needed - pinned() == set()


def test_the_pins_are_closed_and_leave_out_the_other_tools():
    requirements = [Requirement(r) for name in pinned() for r in metadata.requires(name) or []]
    needed = [r for r in requirements if not r.marker or r.marker.evaluate({"extra": ""})]
    assert pinned() == {*standalone.PACKAGES, *(canonicalize_name(r.name) for r in needed)}


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [
        (["lock", "cpu"], 2, "`lock` needs a Bazel workspace"),
        (["-v", "push"], 2, "tools/bazel run //images:NAME.push"),
        (["audti"], 2, "no command 'audti'"),
        (["--help"], 0, "Only audit and doctor work without"),
    ],
)
def test_it_answers_at_once_where_it_runs_nothing(monkeypatch, capsys, words, status, text):
    monkeypatch.setattr(sys, "argv", ["verlforge", *words])
    monkeypatch.setattr(standalone, "installed", None)
    with pytest.raises(SystemExit) as raised:
        standalone.main()
    assert raised.value.code == status and text in "".join(capsys.readouterr())

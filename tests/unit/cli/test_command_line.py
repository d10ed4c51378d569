"""How the one command line hands over to a command."""

import argparse
import importlib
import logging
import sys
import types
from pathlib import Path

import pytest

from verlforge.cli.__main__ import dispatch, main
from verlforge.core.errors import UserError


@pytest.fixture
def command(monkeypatch):
    """A command `x` that is shaped like `run`, and that notes its arguments."""
    module = types.ModuleType("made_up_command", "Does nothing.")

    def add_arguments(parser):
        parser.add_argument("-v", "--volume")
        parser.add_argument("words", nargs=argparse.REMAINDER)

    module.add_arguments, module.run = add_arguments, lambda found: setattr(module, "got", found)
    monkeypatch.setitem(sys.modules, module.__name__, module)
    yield module
    for package in ("verlforge", "dev"):
        logging.getLogger(package).setLevel(logging.NOTSET)


def status_of(*words):
    with pytest.raises(SystemExit) as raised:
        dispatch("", {"x": "made_up_command"}, words, {})
    return raised.value.code or 0


def verlforge(monkeypatch, *words):
    monkeypatch.setattr(sys, "argv", ["verlforge", *words])
    with pytest.raises(SystemExit) as raised:
        main()
    return raised.value.code


@pytest.mark.parametrize(
    "words",
    [["--", "ls", "--", "-v"], ["sh", "-c", "a b", "", "--help"], ["x", "--image=theirs"], []],
)
def test_the_users_arguments_arrive_intact(command, words):
    assert status_of("--image=a b.json", "--sources=upstream", "x", *words) == 0
    got = command.got
    assert (got.words, got.image, got.sources) == (words, Path("a b.json"), "upstream")


@pytest.mark.parametrize(
    ("words", "verbose"),
    [(["-v", "x"], True), (["x", "--verbose"], True), (["x", "-v", "a"], False)],
)
def test_logging_is_switched_on_before_or_after_the_command(command, words, verbose):
    assert status_of(*words) == 0
    assert logging.getLogger("verlforge.core.process").isEnabledFor(logging.INFO) == verbose


def test_a_command_chooses_the_status_of_its_errors(command, capsys):
    def fail(_):
        raise UserError("it broke.", "repair it.")

    command.run = fail
    assert status_of("x") == 1
    assert capsys.readouterr().err == "error: it broke.\nFix: repair it.\n"
    command.ERROR_STATUS = 2
    assert status_of("x") == 2


@pytest.mark.parametrize(
    ("target", "usage"),
    [("", "//tools:x --"), ("//a:b.run", "//a:b.run --"), ("//tools:verlforge", "verlforge -- x")],
)
def test_the_usage_line_names_the_target_and_hides_its_options(command, capsys, target, usage):
    assert status_of(f"--target={target}", "x", "--help") == 0
    text = capsys.readouterr().out
    assert usage in text.splitlines()[0]
    assert "--target" not in text


def test_the_help_lists_every_command_and_imports_none(monkeypatch, capsys):
    monkeypatch.setattr(importlib, "import_module", None)
    assert verlforge(monkeypatch, "--help") == 0
    direct, through_targets = capsys.readouterr().out.split("through their targets")
    names = ("audit", "disk", "doctor", "import", "lock", "mirror", "why")
    assert all(f"\n  {name} " in direct for name in names)
    names = ("run", "load", "push", "patch", "shell", "summary")
    assert all(f"\n  {name} " in through_targets for name in names)


@pytest.mark.parametrize(
    ("words", "message"),
    [(["run"], "//images:NAME.run"), (["lok"], "no command 'lok'"), ([], "required: COMMAND")],
)
def test_a_command_that_cannot_run_is_a_usage_error(monkeypatch, capsys, words, message):
    assert verlforge(monkeypatch, *words) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "options", ["--check --dry-run", "--check --upgrade", "--outdated --upgrade ray"]
)
def test_lock_refuses_options_that_contradict_each_other(monkeypatch, capsys, options):
    assert verlforge(monkeypatch, "lock", "cpu", *options.split()) == 2
    assert options.split()[0] in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("name", ["disk", "doctor", "import", "lock", "mirror", "why"])
def test_each_tool_has_help(monkeypatch, capsys, name):
    assert verlforge(monkeypatch, name, "--help") == 0
    assert "-v, --verbose" in capsys.readouterr().out

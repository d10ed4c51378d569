"""Finds the programs that a distribution's code runs by name."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from verlforge.audit.call_sites import Place
from verlforge.audit.literals import Literal, Literals
from verlforge.audit.reach import Code

_ANY_PROGRAM = (
    *(f"subprocess.{name}" for name in ("run(", "call(", "check_", "Popen(")),
    *("from subprocess ", "subprocess as ", "create_subprocess_", "os.system(", "import system"),
)
_BUILD_TOOL = ('"make"', "'make'", '"ninja', "'ninja")
_RUNS = re.compile(
    r"subprocess\.(run|call|check_call|check_output|Popen)|os\.system"
    r"|asyncio\.(subprocess\.)?create_subprocess_(exec|shell)"
)
_COMPILES = re.compile(r"torch\.utils\.cpp_extension\.load(_inline)?")
_CATCHES = re.compile(r"(OS|IO|Environment|FileNotFound|Runtime)Error|\b(Base)?Exception\b")
_PROGRAM = re.compile(r"[\w+-][\w.+-]*|/(usr/(local/)?)?s?bin/[\w.+-]+")
# The shell, the host or another platform provides these.
_NEVER_INSTALLED = re.compile(
    r"cd|export|source|set|unset|ulimit|umask|exec|eval|exit|command|type|for|if|while|trap|time"
    r"|\w+-smi|rocminfo|rocm_agent_enumerator|nvidia-[\w-]+|sudo|systemctl|modprobe|mount"
    r"|s(run|batch|control|queue|cancel|info|acct)|q(sub|stat|del)|b(sub|jobs|kill)|hdfs"
    r"|open|xdg-open|osascript|sw_vers|sysctl|vm_stat|otool|lipo|codesign|install_name_tool|xcrun"
    r"|brew|pbcopy|pbpaste|defaults|security|system_profiler|ioreg|clear"
    r"|cmd|cls|cl|color|pause|title|chcp|start|ver|where|wmic|powershell|task(kill|list)"
    r"|.*\.(exe|bat|sh|py)"
)


@dataclass(frozen=True)
class Use:
    code: Code
    path: str
    line: int
    place: Place
    choices: tuple[str, ...]
    """The program is one of these."""
    in_own_folder: bool = False
    """Whether it is told to work in the folder of the file that runs it."""


def uses_in(code: Code, only_build_tools: bool) -> Iterator[Use]:
    """Leaves out those that are guarded where they stand."""
    words = _BUILD_TOOL if only_build_tools else _ANY_PROGRAM
    paths = set(code.mentioning(*words, among=code.mentioning("subprocess", "system")))
    for path in sorted(paths.union(code.matching("cpp_extension", r"\bload(_inline)?\b"))):
        module = code.module(path)
        literals = Literals(module)
        for call, place in module.calls:
            name = module.name_of(call)
            if not place.reach or _CATCHES.search(place.caught):
                continue
            if _COMPILES.fullmatch(name):
                yield from (Use(code, path, call.lineno, place, (p,)) for p in ("ninja", "c++"))
            elif _RUNS.fullmatch(name) and (choices := _programs(call, name, literals, place)):
                is_own = choices == ("make",) and _names_own_folder(call, place)
                if not only_build_tools or choices in (("make",), ("ninja",)):
                    yield Use(code, path, call.lineno, place, choices, is_own)


def _programs(call: ast.Call, name: str, literals: Literals, place: Place) -> tuple[str, ...]:
    options = {each.arg: each.value for each in call.keywords}
    if "executable" in options:
        return ()
    in_shell = name.endswith(("system", "_shell")) or "shell" in options
    command = call.args[0] if call.args else options.get("args")
    programs = {_program(each, in_shell) for each in literals.of(command, place)}
    return () if "" in programs else tuple(sorted(programs))


def _program(command: Literal, in_shell: bool) -> str:
    """Returns nothing if the program is computed, not ours to install, or allowed to fail."""
    if in_shell and re.search(r"\|\||2>|&>", command.text):
        return ""
    words = [word for word in command.text.split() if not (in_shell and re.match(r"\w+=", word))]
    program = words[0] if words else ""
    is_ours = not _NEVER_INSTALLED.fullmatch(program.rpartition("/")[2])
    return program if is_ours and _PROGRAM.fullmatch(program) else ""


def _names_own_folder(call: ast.Call, place: Place) -> bool:
    text = ast.unparse(place.functions[-1] if place.functions else call)
    goes_elsewhere = re.search(r"join\(| / |dirname\(\S*dirname|parent\.parent|parents", text)
    return bool("__file__" in text and re.search(r"'-C'|cwd=", text) and not goes_elsewhere)

"""Checks that commands start: their interpreter exists, their code loads, and --help works."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from verlforge.audit import programs
from verlforge.audit.blame import frames_in_packages, versions_fix
from verlforge.audit.finding import IMAGE, Finding, Note, Result, some
from verlforge.audit.jobs import AS_A_USER, Job, Outcome, run_jobs
from verlforge.audit.optional import is_named_after, lacks_a_stranger, lacks_an_extra
from verlforge.audit.python import Distribution, Python
from verlforge.audit.subject import Subject

_ALWAYS = {
    "huggingface-hub": ("hf", "huggingface-cli"),
    "ninja": ("ninja",),
    "pip": ("pip",),
    "ray": ("ray",),
    "sglang": ("sglang",),
    "tensorboard": ("tensorboard",),
    "torch": ("torchrun",),
    "vllm": ("vllm",),
    "wandb": ("wandb",),
}
"""verl's users type these, so they are checked even if another package brought them in."""
_SECONDS = 90
_ENTRY = re.compile(r"(?m)^\s*([^\s=#;]+)\s*=\s*([\w.]+)\s*:\s*([\w.]+)[ \t]*(\[.*\])?")
# A command that ignores --help may fail for want of arguments, but hardly with one of these.
_MISMATCH = frozenset({"ImportError", "NameError", "SyntaxError"})
_MISMATCH_TEXT = re.compile(
    r"AttributeError: (?!'NoneType')|TypeError: .*(unexpected keyword|positional argument)"
)
# These may ignore --help and act, which would end the commands that run beside them.
_ONLY_LOADED = re.compile(r"kill|stop|clean|purge")
_PARSER = re.compile(r"/(argparse\.py|click/|typer/)")


@dataclass(frozen=True)
class _Command:
    name: str
    owner: Distribution | None
    script: str = ""
    """It is empty if the image has no file for it."""
    module: str = ""
    function: str = ""
    is_main: bool = True
    """Whether the package is of little use without it."""
    has_extras: bool = False


def check_commands(subject: Subject) -> Iterator[Result]:
    if not (python := subject.python):
        return
    image = subject.image
    by_program: dict[str, list[_Command]] = defaultdict(list)
    unstartable: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for command in _commands(subject, python):
        script, program = command.script, python.executable
        if script and command.owner:
            if fault := programs.fault_of(image, script):
                unstartable[command.owner.name, *fault].append(script)
                continue
            if programs.is_python(named := programs.interpreter_of(image, script)):
                program = named
            elif not command.module:
                continue
            else:  # Its wrapper is not Python, so the entry point is called instead.
                command = replace(command, script="")  # noqa: PLW2901
        by_program[program].append(command)
    for (package, cause, fix), scripts in unstartable.items():
        names = some(map(posixpath.basename, scripts))
        yield Finding("commands", package, min(scripts), f"{names} cannot start: {cause}", fix)
    for program, commands in by_program.items():
        jobs = [_job(command, subject, python) for command in commands]
        outcomes = run_jobs(image, program, jobs, AS_A_USER)
        yield from _judge(subject, python, list(zip(commands, outcomes, strict=True)))


def _commands(subject: Subject, python: Python) -> Iterator[_Command]:
    image, chosen = subject.image, subject.chosen
    words, _ = programs.start_command(image)
    started = programs.find(image, words[0]) if words else ""
    is_owned = False
    for distribution in python.installed.values():
        for command in _commands_of(subject, distribution):
            is_started = bool(started) and command.script == image.files.resolve(started)
            is_owned |= is_started
            if is_started or command.name in _ALWAYS.get(distribution.name, ()):
                yield replace(command, is_main=True)
            elif distribution in chosen:
                yield command
    if is_owned or not started:
        return
    if programs.is_python(programs.interpreter_of(image, started)):
        yield _Command(words[0], None, script=started)
    elif programs.is_python(started):
        rest = [word for word in words[1:] if word not in ("-u", "-B", "-O")]
        if rest[:1] == ["-m"] and rest[1:]:
            yield _Command(f"python -m {rest[1]}", None, module=rest[1])
        elif rest and not rest[0].startswith("-"):
            script = posixpath.join(image.working_folder, rest[0])
            yield _Command(f"python {rest[0]}", None, script=script)


def _commands_of(subject: Subject, owner: Distribution) -> Iterator[_Command]:
    files = subject.image.files
    # A package's own bin/ holds data. That of `pip install --target` lies right in the site.
    places = (p for p in owner.files if posixpath.dirname(p).endswith("/bin"))
    outside = (p for p in places if not re.match(f"{re.escape(owner.site)}/.+/bin/", p))
    scripts = {posixpath.basename(p): real for p in outside if (real := files.resolve(p))}
    text = files.text(f"{owner.info}/entry_points.txt")
    section = re.search(r"(?ms)^\[console_scripts\]\s*$(.*?)(^\[|\Z)", text)
    entries = {entry[0]: entry[1:] for entry in _ENTRY.findall(section[1] if section else "")}
    for name in (names := sorted({*entries, *scripts})):
        module, function, extras = entries.get(name, ("", "", ""))
        is_main = len(names) == 1 or is_named_after(name.removesuffix("-cli"), owner)
        yield _Command(name, owner, scripts.get(name, ""), module, function, is_main, bool(extras))


def _job(command: _Command, subject: Subject, python: Python) -> Job:
    script, folder = command.script, subject.image.working_folder
    lines = ["import importlib, operator, os, runpy, sys"]
    lines += [f"sys.argv[:] = [{script or command.name!r}, '--help']"]
    if not command.owner and subject.image.files.resolve(folder):
        lines += [f"os.chdir({folder!r})"]
    if script or not command.owner:
        lines += [f"sys.path.insert(0, {posixpath.dirname(script) or folder!r})"]
    if command.function:
        load = f"importlib.import_module({command.module!r})"
        lines += [
            "audit_stage = 'load'",
            f"main = operator.attrgetter({command.function!r})({load})",
        ]
    if script:
        start = f"runpy.run_path({script!r}, run_name='__main__')"
    elif command.function:
        start = "main()"
    else:
        start = f"runpy.run_module({command.module!r}, run_name='__main__', alter_sys=True)"
    if not _ONLY_LOADED.search(command.name):
        lines += ["audit_stage = 'help'", start]
    needed = python.needed_by(command.owner.name) if command.owner else []
    first = ("torch",) * any(each.name == "torch" for each in needed)
    return Job("\n".join(lines), _SECONDS, first, proxy=True)


def _judge(
    subject: Subject, python: Python, outcomes: list[tuple[_Command, Outcome]]
) -> Iterator[Result]:
    faults: dict[tuple[str, str], list[tuple[_Command, Outcome, bool]]] = defaultdict(list)
    for command, outcome in outcomes:
        owner, name = command.owner, f"`{command.name}`"
        package = owner.name if owner else IMAGE
        # Many commands answer --help with their usage and a status other than 0.
        has_exited = "SystemExit" in outcome.kinds and not outcome.missing
        if not outcome.error or outcome.exited_well or (has_exited and outcome.stage == "help"):
            continue
        files = subject.image.files
        is_stranger = bool(owner and lacks_a_stranger(outcome, owner, python, files))
        if outcome.timed_out:
            yield Note("commands", package, f"{name}, whose --help did not end in {_SECONDS} s")
        elif outcome.needs_gpu:
            yield Note("commands", package, f"{name}, which needs a GPU or its driver")
        elif owner and (
            lacks_an_extra(outcome, owner, python, files) or (is_stranger and command.has_extras)
        ):
            text = f"{name}, which needs {outcome.missing or 'an extra'}"
            yield Note("commands", package, text, optional=True)
        else:
            is_firm = _is_firm(command, outcome) and (command.is_main or not is_stranger)
            faults[package, outcome.message].append((command, outcome, is_firm))
    for (package, message), failed in faults.items():
        command, outcome, _ = failed[0]
        frames = frames_in_packages(subject, outcome)
        own = [file for name, file in frames if name == package] or [f for _, f in frames]
        file = own[-1] if own else command.script or (command.owner and command.owner.info)
        names = some(f"`{each.name} --help`" for each, *_ in failed)
        cause = f"running {names} fails: {message}"
        fix = versions_fix(subject, outcome, [package])
        if "NameError" in outcome.kinds and _has_extras(command.owner):
            fix = f"install the extra of {package} that this file imports from, or upgrade it."
        is_firm = any(each[2] for each in failed)
        yield Finding("commands", package, file or command.name, cause, fix, not is_firm)


def _has_extras(owner: Distribution | None) -> bool:
    return any("extra" in str(each.marker) for each in (owner.requires if owner else ()))


def _is_firm(command: _Command, outcome: Outcome) -> bool:
    if outcome.blames_sandbox or "SystemExit" in outcome.kinds:
        return False
    if not command.owner and not outcome.frames:
        return False  # The code that the image starts may be mounted when it runs.
    if "NameError" in outcome.kinds and _has_extras(command.owner):
        return False  # A name that is imported only if an extra is installed fails like this.
    if not outcome.kinds:
        return "dies of" in outcome.error
    if outcome.stage == "load":
        # A module may read a variable or a file that only a real run has.
        return not {"KeyError", "FileNotFoundError"} & set(outcome.kinds)
    in_parser = bool(outcome.frames and _PARSER.search(outcome.frames[-1]))
    return bool(in_parser or _MISMATCH & set(outcome.kinds) or _MISMATCH_TEXT.match(outcome.error))

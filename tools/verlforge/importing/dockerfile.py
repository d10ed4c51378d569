"""Translates a Dockerfile, one instruction after another."""

import posixpath
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name
from pydantic import ValidationError

from verlforge.config.stack import Base
from verlforge.core.errors import UserError
from verlforge.importing import settings
from verlforge.importing.apt_commands import AptCommands
from verlforge.importing.choices import Choices, choose_apt, choose_vendor, choose_version
from verlforge.importing.context import Context
from verlforge.importing.copies import Copies, Copy, absolute, is_within
from verlforge.importing.draft import Draft, Kind
from verlforge.importing.instructions import HEREDOC, Instruction, read_instructions
from verlforge.importing.options import UntranslatableError
from verlforge.importing.pip_commands import PipCommands
from verlforge.importing.python_packages import Install, PythonPackages
from verlforge.importing.run_lines import RunLines
from verlforge.importing.secrets import HIDDEN, hidden, holds_secret, is_secret, variables_in_logins
from verlforge.importing.stage import Stage, Step
from verlforge.importing.stages import Section, chain_to, declare, invalid, sections_of
from verlforge.importing.system import PYTHONS, RELEASES, System
from verlforge.importing.words import Words

_FROM_FIX = (
    "A stack has one stage. Build these files as a native package, or save them in the workspace "
    "and list them under `copy`."
)
Pull = Callable[[str, str], System]
"""Takes an image's reference and the line that names it. Raises UserError."""


@dataclass(frozen=True)
class Dockerfile:
    name: str
    text: str
    context: Context
    build_arguments: Mapping[str, str]
    target: str = ""


def from_dockerfile(file: Dockerfile, choices: Choices, pull: Pull) -> tuple[Draft, list[Install]]:
    draft, instructions = Draft(), read_instructions(file.text, file.name)
    arguments, sections = sections_of(instructions, file.build_arguments)
    chain = chain_to(file.target, sections, file.name)
    for section in sections:
        if section not in chain:
            advice = "The image does not start from this stage, so none of its lines is translated."
            draft.note(Kind.DIFFERS, section.start.origin, str(section.start), advice)
    declared = " ".join(each.value for each in instructions if each.name == "ARG")
    for name in file.build_arguments.keys() - re.findall(r"(?<!\S)\w+", declared):
        draft.note(Kind.TO_DO, file.name, f"--build-arg {name}", "No ARG has this name. Check it.")
    translator = _Translator(file, choices, draft, _base(chain[0], draft, pull), arguments)
    for section in chain:
        translator.translate(section)
    return draft, translator.finish(chain[0].start.origin)


def _base(section: Section, draft: Draft, pull: Pull) -> System:
    origin, quote = section.start.origin, f"FROM {section.image}"
    try:
        Base(image=section.image)
    except ValidationError:
        raise UserError(
            f"{origin}: {hidden(section.image)!a} is not an image such as REGISTRY/NAME:TAG.",
            "correct the line, or give its ARG a value with --build-arg NAME=VALUE.",
        ) from None
    if section.image == "scratch":
        raise UserError(
            f"{origin}: a stack cannot start from scratch.",
            "choose a stage that has a system with --target.",
        )
    if not re.fullmatch("(linux/(amd64|x86_64).*)?", section.platform):
        draft.note(Kind.TO_DO, origin, str(section.start), "A stack is always for linux/amd64.")
    draft.keys["base"] = {"image": section.image}
    draft.clues.append(section.image)
    try:
        return pull(section.image, origin)
    except UserError as error:
        advice = (
            "The base was not read, so `apt`, `python` and `base.python` are guessed from its "
            "name, and its variables count as empty. Check them, or import again where it can be "
            f"reached. The cause: {error.problem[:300]}"
        )
        draft.note(Kind.TO_DO, origin, quote, advice)
        return System(section.image)


class _Translator:
    def __init__(
        self, file: Dockerfile, choices: Choices, draft: Draft, base: System, outer: dict[str, str]
    ) -> None:
        self._file, self._choices, self._draft, self._base = file, choices, draft, base
        self._outer, self._secret_names = outer, variables_in_logins(file.text)
        inherited = base.settings
        shell = inherited.get("Shell") or ["/bin/sh", "-c"]
        workdir, user = inherited.get("WorkingDir") or "/", inherited.get("User") or ""
        self._stage = Stage(base.env, workdir, user, shell)
        self._copies = Copies(file.context, base)
        self._packages = PythonPackages(draft, file.context)
        apt, pip = AptCommands(draft), PipCommands(self._packages)
        self._runs = RunLines(draft, self._copies, apt, pip, self._choose_python)
        self._set_at: dict[str, str] = {}
        self._workdirs: list[Step] = []
        self._origin, self._has_cmd = file.name, False
        if inherited.get("OnBuild"):
            advice = "The base's ONBUILD lines are not run. Add them here, and import again."
            draft.note(Kind.TO_DO, file.name, "; ".join(inherited["OnBuild"]), advice)

    def translate(self, section: Section) -> None:
        self._has_cmd = False
        for instruction in section.instructions:
            self._origin = instruction.origin
            words = Words(self._stage.variables, instruction.escape)
            try:
                self._instruction(instruction, words)
            except UntranslatableError as error:
                self._draft.note(Kind.TO_DO, instruction.origin, str(instruction), str(error))
            except (ValueError, RecursionError) as error:
                raise invalid(instruction, ValueError(hidden(str(error)))) from error

    def _instruction(self, instruction: Instruction, words: Words) -> None:
        stage, keys, name, value = (
            self._stage,
            self._draft.keys,
            instruction.name,
            instruction.value,
        )
        if name == "RUN":
            self._runs.translate(instruction, stage)
        elif name in ("COPY", "ADD"):
            self._copy(instruction, words)
        elif name == "ARG":
            for key, found in declare(instruction, words, self._file.build_arguments).items():
                if (text := self._outer.get(key) if found is None else found) is not None:
                    stage.arguments[key] = self._unless_secret(key, text)
        elif name == "ENV":
            for key, text in _pairs(value, words).items():
                stage.env[key], self._set_at[key] = self._unless_secret(key, text), self._origin
        elif name in ("LABEL", "MAINTAINER"):
            pairs = _pairs(value, words) if name == "LABEL" else {"maintainer": value}
            for key, text in pairs.items():
                if (plain := settings.public(self._draft, self._origin, key, text)) is not None:
                    keys.setdefault("labels", {})[key] = plain
        elif name in ("CMD", "ENTRYPOINT"):
            self._command(instruction)
        elif name == "WORKDIR":
            self._workdir(absolute(stage.workdir, words.one(value)))
        elif name == "USER":
            stage.user = keys["user"] = words.one(value)
        elif name == "EXPOSE":
            self._draft.add("expose", *words.split(value))
        elif name == "VOLUME":
            listed = instruction.json_form
            paths = map(words.one, listed) if listed else words.split(value)
            self._draft.add("volumes", *(absolute("/", path) for path in paths))
        elif name == "STOPSIGNAL":
            keys["stop_signal"] = words.one(value)
        elif name == "SHELL":
            if not (shell := instruction.json_form):
                raise ValueError('it is not a list such as ["/bin/bash", "-c"]')
            stage.shell = shell
        elif name == "HEALTHCHECK":
            raise UntranslatableError(settings.HEALTHCHECK_FIX)
        else:
            raise UntranslatableError(
                "Add this line to each Dockerfile that starts from the image."
            )

    def _unless_secret(self, name: str, value: str) -> str:
        """A password is replaced at once, so that nothing that is made from it can show it."""
        return HIDDEN if value and (name in self._secret_names or is_secret(name, value)) else value

    def _command(self, instruction: Instruction) -> None:
        keys, words = self._draft.keys, instruction.json_form
        words = [*self._stage.shell, instruction.value] if words is None else words
        if holds_secret(" ".join(words)):
            self._draft.note(Kind.TO_DO, self._origin, instruction.name, settings.SECRET_FIX)
            return
        self._has_cmd |= instruction.name == "CMD"
        if not self._has_cmd:
            keys.pop("cmd", None)  # An entry point drops the command that its stage inherited.
        keys[instruction.name.lower()] = words

    def _workdir(self, path: str) -> None:
        stage, quoted = self._stage, shlex.quote(path)
        if not (self._copies.is_folder(path) or self._runs.clones.has(path)):
            step = Step(self._origin, f"mkdir -p {quoted}", paths=[path])
            if stage.is_root:
                self._workdirs.append(step)
            else:  # BuildKit gives a new folder to the current user.
                command = f"{step.command} && chown {shlex.quote(stage.user)} {quoted}"
                self._runs.steps.append(Step(self._origin, command))
        self._copies.folders.add(path)
        stage.workdir, self._draft.keys["workdir"] = path, settings.literal(path)

    def _copy(self, instruction: Instruction, words: Words) -> None:
        *sources, target = instruction.json_form or words.unexpanded(instruction.value)
        if not sources:
            raise ValueError("it needs a source and a destination")
        target = words.one(target)
        pairs = [words.one(flag).partition("=")[::2] for flag in instruction.flags]
        flags, path = dict(pairs), absolute(self._stage.workdir, target)
        into = target.endswith(("/", "/.")) or target == "." or len(sources) > 1
        if re.match("https?://", url := words.one(sources[0])) and self._runs.apt.configure(
            f"{url} {path}", self._origin
        ):
            self._stage.missing[path] = self._origin
            return
        if "--from" in flags:
            is_shared = self._copies.is_folder(path)
            names = [posixpath.basename(words.one(source).rstrip("/")) for source in sources]
            lacking = [absolute(path, name) for name in names] if is_shared else [path]
            self._stage.missing |= dict.fromkeys(lacking, self._origin)
            raise UntranslatableError(_FROM_FIX)
        if unknown := flags.keys() - {"--chmod", "--chown", "--exclude", "--link", "--checksum"}:
            raise UntranslatableError(f"`copy` has no {min(unknown)}. List each path under `copy`.")
        if not re.fullmatch("([0-7]{3,4})?", mode := flags.get("--chmod", "")):
            raise UntranslatableError("List it under `copy`, with a `mode` in octal digits.")
        exclude = [value for name, value in pairs if name == "--exclude"]
        wanted = Copy(Path(), path, mode, flags.get("--chown", ""), exclude)
        for document in instruction.heredocs:
            text = words.document(document.text) if document.expands else document.text
            is_folder = into or self._copies.is_folder(path)
            self._write(absolute(path, document.name if is_folder else "."), text, wanted)
        for source in (words.one(each) for each in sources if not HEREDOC.fullmatch(each)):
            try:
                unpacks = instruction.name == "ADD"
                for copy in self._copies.planned(source, wanted, into=into, unpacks=unpacks):
                    self._add_copy(copy, str(instruction))
            except UntranslatableError as error:
                self._draft.note(Kind.TO_DO, self._origin, str(instruction), str(error))
                is_folder = into or self._copies.is_folder(path)
                lacking_path = absolute(path, posixpath.basename(source) if is_folder else ".")
                self._stage.missing[lacking_path] = self._origin

    def _write(self, path: str, text: str, wanted: Copy) -> None:
        if path.endswith("pip.conf"):
            self._runs.pip.configure(text)
        if holds_secret(text) or HIDDEN in text:
            raise UntranslatableError(settings.SECRET_FIX)
        self._draft.keys.setdefault("files", {})[settings.literal(path)] = text
        for program, value in (("chown", wanted.owner), ("chmod", wanted.mode)):
            if value:
                self._runs.steps.append(Step(self._origin, shlex.join([program, value, path])))

    def _add_copy(self, copy: Copy, quote: str) -> None:
        if copy.destination.endswith("pip.conf") and copy.source.is_file():
            self._runs.pip.configure(copy.source.read_text("utf-8-sig", "replace"))
        for step in self._runs.steps:
            if any(
                copy.source_of(p) or is_within(copy.destination, p) for p in step.paths if p != "/"
            ):
                advice = (
                    f"A stack copies all files before it runs any step, so {step.origin} now sees "
                    "these files, and may change them. Check that step."
                )
                self._draft.note(Kind.TO_DO, self._origin, quote, advice)
        home = re.match("/home/([^/]+)", copy.destination)
        if home and self._runs.give_home(home[1]):
            advice = f"{home[0]} exists before its user does, so it gets no files from /etc/skel."
            self._draft.note(Kind.DIFFERS, self._origin, quote, advice)
        self._copies.add(copy)

    def _choose_python(self, program: str, search_path: str) -> None:
        """The first command that installs Python packages decides, or else the last PATH."""
        draft, base, choices = self._draft, self._base, self._choices
        if "python" in draft.keys:
            return
        names = [choices.base_python or program, posixpath.basename(program)]
        is_versioned = re.search(r"3\.\d+$", program)
        names += [] if is_versioned else ["python3", "python"]
        found = next(filter(None, (base.python(name, search_path) for name in names)), None)
        if found and choices.python not in ("", found.version) and not choices.base_python:
            found = None
        debs = " ".join(draft.keys.get("debs", []))
        named = re.findall(r"(?:python|pip)(3\.\d+)", f"{base.reference} {debs} {program}")
        suite = choices.suite or (base.release() or ("", ""))[1]
        own = RELEASES[suite][2] if suite in RELEASES and "python3" in debs else ""
        version = found.version if found else (own, *named)[-1]
        self._packages.python = choose_version(draft, choices, version, self._origin)
        if choices.base_python or (found and found.version in PYTHONS):
            draft.keys["base"]["python"] = choices.base_python or (found and found.program)
            folders = base.distributions(found) if found else ()
            stems = (posixpath.splitext(posixpath.basename(folder))[0] for folder in folders)
            self._packages.in_base = frozenset(canonicalize_name(s.split("-")[0]) for s in stems)
        else:
            cause = "has none that the stack can use" if base.files else "was not read"
            advice = (
                f"The base {cause}, so the packages go into conda's Python "
                f"{self._packages.python} in /opt/conda, which sees no package of the base. To use "
                "another, import again with --base-python and --python."
            )
            draft.note(Kind.DIFFERS, self._origin, "Python", advice)

    def finish(self, origin: str) -> list[Install]:
        draft, stage, runs = self._draft, self._stage, self._runs
        self._origin = origin
        self._choose_python("python3", stage.env["PATH"])
        runs.clones.report(draft)
        for step in runs.steps if "python" not in draft.keys["base"] else ():
            if found := re.search(r"/usr/(local/)?(bin|lib)/(python|pip)[\d.]*", str(step.command)):
                advice = "This step names it, but the packages are in /opt/conda. Check the step."
                draft.note(Kind.TO_DO, step.origin, found[0], advice)
        env = settings.stack_env(draft, stage.env, self._set_at, self._base.env)
        if "python" not in draft.keys["base"] and "${PATH}" not in env.get("PATH", "${PATH}"):
            env["PATH"] = "${PYTHON_PREFIX}/bin:" + env["PATH"]
        copied = [*self._copies.as_key(), stage.workdir, *(step.workdir for step in runs.steps)]
        folders = [
            step
            for step in self._workdirs
            if not any(is_within(path, step.paths[0]) for path in copied)
        ]
        draft.keys |= {"env": env, "copy": self._copies.as_key()}
        draft.keys["run"] = [step.as_entry(stage) for step in [*folders, *runs.steps]]
        if unwanted := self._packages.exclude_uninstalled():
            words = [draft.keys["base"]["python"], "-m", "pip", "uninstall", "-y", *unwanted]
            draft.keys["run"].insert(0, shlex.join(words))
        if repositories := runs.apt.repositories():
            draft.keys["apt"] = {"repositories": repositories}
        if draft.keys.get("debs") or repositories:
            choose_apt(draft, self._choices, self._base.release(), origin)
        draft.clues += [url for install in self._packages.installs for url in install.indexes]
        choose_vendor(draft, self._choices, self._outer | stage.variables, origin)
        return self._packages.installs


def _pairs(text: str, words: Words) -> dict[str, str]:
    """Reads NAME=VALUE ..., or the older NAME VALUE."""
    first, *rest = words.unexpanded(text)
    if "=" not in first and rest:
        return {words.one(first): words.one(text.removeprefix(first).strip())}
    if not all("=" in word[1:] for word in [first, *rest]):
        raise ValueError("each of its words must be NAME=VALUE")
    return {words.one(k): words.one(v) for k, _, v in (w.partition("=") for w in [first, *rest])}

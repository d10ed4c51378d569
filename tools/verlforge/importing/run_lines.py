"""Translates RUN. Installs become packages, and the other commands become a step."""

import posixpath
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from verlforge.importing.apt_commands import AptCommands
from verlforge.importing.clones import Clones
from verlforge.importing.copies import Copies, Copy, absolute, is_within
from verlforge.importing.draft import Draft, Kind
from verlforge.importing.instructions import HEREDOC, Instruction
from verlforge.importing.network import network_advice
from verlforge.importing.options import UntranslatableError
from verlforge.importing.pip_commands import PipCommands, installer_of
from verlforge.importing.secrets import (
    HIDDEN,
    holds_secret,
    is_secret,
    variables_in_logins,
    without_login,
)
from verlforge.importing.shell import Command, commands_of, lenient
from verlforge.importing.stage import Stage, Step
from verlforge.importing.words import Words

_SHELLS = ("sh", "bash", "dash")
_SETS_UP = ("cd", "pushd", "popd", "export", "set", "unset", "umask", "true", ":")
_CACHES = re.compile(r"/var/(lib/apt/lists|cache/apt)([/*].*)?|(~|/root)/\.cache/(pip|uv)(/.*)?")
_ACTIVATES = re.compile(r"(source|\.|conda|mamba) (\S*/)?(de)?activate(?!\S)")
_SECRET = (
    "It holds a password or a token, so it is left out. Credentials for downloads belong in "
    "~/.netrc on the machine that builds. Give any others to the container when it starts."
)


@dataclass
class RunLines:
    """What all the RUN lines of a Dockerfile share."""

    draft: Draft
    copies: Copies
    apt: AptCommands
    pip: PipCommands
    choose_python: Callable[[str, str], None]
    """Is told the program and the PATH of each command that installs Python packages."""
    clones: Clones = field(default_factory=Clones)
    steps: list[Step] = field(default_factory=list)
    homes: dict[str, int] = field(default_factory=dict)
    """For each user that gets a folder in /home, the number of the step that makes it."""
    _told_of_order: bool = False

    def translate(self, instruction: Instruction, stage: Stage) -> None:
        _Run(self, instruction, stage).translate()

    def give_home(self, user: str) -> bool:
        """useradd leaves the owner of a folder alone if `copy` has already made it."""
        if (number := self.homes.pop(user, None)) is None:
            return False
        self.homes = {name: at + (at > number) for name, at in self.homes.items()}
        command = shlex.join(["chown", f"{user}:", f"/home/{user}"])
        self.steps.insert(number + 1, Step(self.steps[number].origin, command))
        return True

    def installing(self, origin: str, is_after_a_command: bool) -> None:
        if (self.steps or is_after_a_command) and not self._told_of_order:
            advice = (
                "A stack installs all packages first, and runs its steps last. Check that no "
                "install from this line on needs what an earlier command did."
            )
            self.draft.note(Kind.DIFFERS, origin, "The order of the steps", advice)
            self._told_of_order = True


class _Run:
    def __init__(self, shared: RunLines, instruction: Instruction, stage: Stage) -> None:
        self._shared, self._instruction, self._stage = shared, instruction, stage
        self._draft, self._origin = shared.draft, instruction.origin
        self._variables, self._folder = stage.variables, stage.workdir
        self._unknown: set[str] = set()
        self._exported: list[str] = []
        self._mounts: list[Copy] = []
        self._mounted: list[str] = []
        self._paths: list[str] = []
        self._does_work = self._is_broken = False
        self._last_folder, self._pushed = stage.workdir, list[str]()
        self._has_strayed = bool(self._lacking(stage.workdir))
        self._rewritten: dict[tuple[int, int], str] = {}

    def translate(self) -> None:
        for flag in self._instruction.flags:
            self._flag(Words(self._variables, self._instruction.escape).one(flag))
        shell, script = self._script()
        if posixpath.basename(shell[0]) not in _SHELLS:
            if holds_secret(script) or network_advice([*shell, script]):
                raise UntranslatableError(
                    "It seems to need a network or a password; `run` has neither."
                )
            self._add_step([*shell, script])
            return
        commands = commands_of(script)
        if (patient := _accepting_folders(script, commands)) != script:
            script, commands = patient, commands_of(patient)
        kept = {c.span: self._rewritten.get(c.span, c.text) for c in commands if self._stays(c)}
        if not self._does_work:
            return
        if len(kept) < len(commands) or self._rewritten:
            script = _without_the_others(script, commands, kept)
        elif (words := self._instruction.json_form) and words[0] != "mkdir":
            self._add_step(words)
            return
        self._add_step(script if shell == ["/bin/sh", "-c"] else [*shell, script])

    def _script(self) -> tuple[list[str], str]:
        instruction, shell = self._instruction, self._stage.shell
        if words := instruction.json_form:
            is_shell = posixpath.basename(words[0]) in _SHELLS and words[-2:-1] == ["-c"]
            return (words[:-1], words[-1]) if is_shell else (["/bin/sh", "-c"], shlex.join(words))
        if instruction.heredocs and HEREDOC.fullmatch(instruction.value):
            text = instruction.heredocs[0].text
            if program := re.match(r"#!\s*(?:/usr/bin/env\s+)?(\S.*)", text):
                return [*program[1].split(), "-c"], text
            return shell, text
        return shell, "\n".join(
            [instruction.value, *(each.source for each in instruction.heredocs)]
        )

    def _flag(self, flag: str) -> None:
        given = dict(part.partition("=")[::2] for part in flag.removeprefix("--mount=").split(","))
        kind = given.get("type", "bind") if flag.startswith("--mount=") else flag
        target = next((given[key] for key in ("target", "dst", "destination") if key in given), "")
        if kind in ("cache", "tmpfs") or flag.startswith("--network"):
            self._draft.note(Kind.NOT_NEEDED, self._origin, flag)
        elif kind == "bind":
            self._mounted.append(path := absolute(self._folder, target))
            pattern = given.get("source", given.get("src", "."))
            sources = [] if "from" in given else self._shared.copies.context.matches(pattern)
            self._mounts += [Copy(source, path) for source in sources]
        elif kind in ("secret", "ssh"):
            self._mounted.append(target or "/run/secrets")
            self._variables |= {given["env"]: HIDDEN} if "env" in given else {}
            advice = (
                "Downloads use ~/.netrc and SSH on the machine that builds. `run` gets no secret."
            )
            self._draft.note(Kind.DIFFERS, self._origin, flag, advice)
        else:
            self._draft.note(Kind.TO_DO, self._origin, flag, "`run` has no such option.")

    def _stays(self, command: Command) -> bool:
        words = Words(self._variables, is_shell=True)
        calls = [call.roughly(words) for call in command.calls]
        try:
            if command.call and (outcome := self._simple(command, calls[0])) is not None:
                return outcome
            return self._other(command, calls, words)
        except UntranslatableError as error:
            self._draft.note(Kind.TO_DO, self._origin, command.text, str(error))
            return False

    def _simple(self, command: Command, rough: list[str]) -> bool | None:
        """Says whether the command stays in the step, or returns None if it is of no known kind."""
        assert command.call
        shared, origin, quote = self._shared, self._origin, command.text
        words = Words(self._variables, is_shell=True)
        if not rough or rough[0] in _SETS_UP:
            return self._set_up(command, rough, words)
        try:
            env, given = command.call.expanded(words)
        except ValueError:
            return None
        if words.unset & self._unknown:
            return None
        name = posixpath.basename(given[0])
        if name in ("apt", "apt-get"):
            if "install" in given:
                shared.installing(origin, self._does_work)
            return False if shared.apt.translate(given, origin, quote) else None
        if installer := installer_of(given):
            if limits := [f">{target}" for target in command.targets if target[0] == "="]:
                advice = (
                    f"Without quotes, the shell takes {' and '.join(limits)} for a redirection, so "
                    "pip never saw such a limit. If you want it, add it under `wheels`."
                )
                self._draft.note(Kind.DIFFERS, origin, quote, advice)
            return self._pip(*installer, env, words.unset, quote)
        if name == "git" and shared.clones.translate(given, self._folder, origin, quote):
            return False
        if venv := re.match(
            r"(python\S* -m (venv|virtualenv)|uv venv|virtualenv)\b", " ".join([name, *given[1:]])
        ):
            return self._environment(given[len(venv[0].split()) :], quote)
        paths = [word for word in given[1:] if not word.startswith("-")]
        if _ACTIVATES.match(" ".join(given)):
            advice = "It is left out. Packages and steps use the image's Python; see `base.python`."
            self._draft.note(Kind.DIFFERS, origin, quote, advice)
            return False
        is_for_a_key = name == "chmod" and paths[1:] and all(map(shared.apt.has_key, paths[1:]))
        is_for_caches = name == "rm" and paths and all(map(_CACHES.fullmatch, paths))
        if is_for_a_key or is_for_caches or given == ["ccache", "-s"]:
            self._draft.note(Kind.NOT_NEEDED, origin, quote)
            return False
        return None

    def _set_up(self, command: Command, given: list[str], words: Words) -> bool:
        assert command.call
        if given[:1] in (["cd"], ["pushd"], ["popd"]):
            return self._change_folder(command, given)
        for text in command.call.assignments:
            name, _, value = text.partition("=")
            self._exported += [name] * (given == ["export"])
            try:
                self._variables[name] = HIDDEN if is_secret(name, value) else words.one(value)
            except ValueError:
                self._unknown.add(name)
                self._variables.pop(name, None)
        if any(network_advice(call.roughly(words)) for call in command.calls):
            self._is_broken = True
            raise UntranslatableError("`run` has no network. Write the value in its place.")
        if holds_secret(command.text):
            raise UntranslatableError(_SECRET)
        return True

    def _change_folder(self, command: Command, given: list[str]) -> bool:
        """Once a `cd` is left out, a relative one would lead somewhere else."""
        path = self._pushed.pop() if given[0] == "popd" and self._pushed else given[-1]
        path = {"-": self._last_folder, "cd": "/root"}.get(path, path)
        self._pushed += [self._folder] * (given[0] == "pushd")
        self._last_folder, self._folder = self._folder, absolute(self._folder, path)
        if self._lacking(self._folder):
            self._has_strayed = True
            return False
        if self._has_strayed and not re.search("[$~`*]", self._folder):
            self._rewritten[command.span] = shlex.join(["cd", self._folder])
        return True

    def _pip(
        self, program: str, given: list[str], env: dict[str, str], unset: set[str], quote: str
    ) -> bool | None:
        shared, variables = self._shared, self._variables | env
        shared.choose_python(program, variables["PATH"])
        count = len(shared.pip.packages.installs)
        if not shared.pip.translate(given, variables, self._locate, self._origin, quote):
            return None
        if len(shared.pip.packages.installs) > count:
            shared.installing(self._origin, self._does_work)
        given_now = [*self._exported, *env]
        if own := [name for name in given_now if not re.match("PIP_|UV_|MAX_JOBS|DEBIAN_", name)]:
            advice = (
                f"The package is built without {', '.join(own)}. If it needs that, make it a "
                "native package, and set `build.env`."
            )
            self._draft.note(Kind.TO_DO, self._origin, quote, advice)
        if empty := sorted(unset - variables_in_logins(quote)):
            advice = f"{', '.join(empty)} had no value. Check the result, or use --build-arg."
            self._draft.note(Kind.DIFFERS, self._origin, quote, advice)
        return False

    def _environment(self, given: list[str], quote: str) -> bool:
        """Packages go into the image's Python, so the environment only has to show them."""
        names = [
            w
            for w, last in zip(given, ["", *given], strict=False)
            if w[0] != "-" and last not in ("--python", "-p")
        ]
        path = absolute(self._folder, (*names, ".venv")[0])
        command = f"python3 -m venv --without-pip --system-site-packages {shlex.quote(path)}"
        self._shared.steps.append(Step(self._origin, command, workdir=self._stage.workdir))
        advice = f"Packages and their commands go into the image's Python, and {path} sees them."
        self._draft.note(Kind.DIFFERS, self._origin, quote, advice)
        return False

    def _locate(self, text: str) -> Path | str:
        shared, path = self._shared, absolute(self._folder, text)
        if shared.clones.has(path):
            return shared.clones.install(path)
        if not (source := shared.copies.source_of(path, self._mounts)):
            raise UntranslatableError(
                f"No COPY brings {path} from the workspace. Put it there, and list it under "
                "`requirements` if it is a file, or under `native` if it is a project."
            )
        for step in [*shared.steps, Step(self._origin, "", paths=self._paths)]:
            if any(is_within(each, path) for each in step.paths):
                advice = (
                    f"It is installed as the workspace has it, before {step.origin} runs. If that "
                    "line changes it, make the change in the workspace."
                )
                self._draft.note(Kind.TO_DO, self._origin, path, advice)
        return source

    def _other(self, command: Command, calls: list[list[str]], words: Words) -> bool:
        shared = self._shared
        targets = [lenient(words, target) for target in command.targets]
        text = "\n".join([*map(" ".join, calls), *targets, *command.documents])
        if shared.apt.configure(text, self._origin):
            return False
        if "pip.conf" in text and shared.pip.configure(text) and holds_secret(text):
            raise UntranslatableError(_SECRET)
        named = [word for call in calls for word in call[1:] if re.match(r"[\w./]", word)]
        named += [call[0] for call in calls if call and "/" in call[0]]
        paths = [absolute(self._folder, word) for word in [*named, *targets] if "://" not in word]
        if advice := next(filter(None, map(network_advice, calls)), ""):
            self._is_broken |= not re.match(r"apt|pip", text)
            self._downloads(calls, targets)
            raise UntranslatableError(f"`run` has no network. {advice}")
        used = (self._variables.get(name, "") for name in re.findall(r"\$\{?(\w+)", command.text))
        if holds_secret("\n".join([command.text, *command.documents, *used])) or HIDDEN in text:
            # The quote itself may show it in a form that is not known.
            self._draft.note(Kind.TO_DO, self._origin, f"{''.join(text.split()[:1])} ...", _SECRET)
            return False
        self._check_needs(command, calls, paths)
        self._check_scripts(paths, command.text)
        self._remember(text, paths)
        if re.search(r"/etc/apt/(sources|preferences)", text):
            advice = (
                "It changes apt only in the image. `apt` says where the stack's debs come from."
            )
            self._draft.note(Kind.DIFFERS, self._origin, command.text, advice)
        self._does_work = True
        return True

    def _check_needs(self, command: Command, calls: list[list[str]], paths: list[str]) -> None:
        """Refuses a command that would fail as a step."""
        lacking = next(filter(self._lacking, [self._folder, *paths]), "")
        if lacking or self._is_broken:
            cause = self._lacking(lacking) if lacking else "an earlier command of this line"
            fix = "Once the stack has that, add the command to `run` if the image needs it."
            if lacking and self._shared.clones.has(lacking):
                fix = "If the image needs it, do it in the recipe of a native package."
            if command.call and calls[0][:1] in (["mv"], ["cp"]) and paths[1:]:
                is_into = calls[0][-1].endswith("/") or self._shared.copies.is_folder(paths[-1])
                made = absolute(paths[-1], posixpath.basename(paths[0]) if is_into else ".")
                self._stage.missing[made] = self._origin
            raise UntranslatableError(f"It is left out, because it may need {cause}. {fix}")
        for program in (word for call in command.calls for word in call.words[:1]):
            if program in ("su", "sudo", "gosu", "runuser"):
                raise UntranslatableError(
                    f"{program} fails in a step. If the image needs the command, add it to `run` "
                    f"without {program}, and give that step a `user`."
                )

    def _remember(self, text: str, paths: list[str]) -> None:
        copies = self._shared.copies
        if re.match(r"mkdir |install .*-d\b", text):
            copies.folders.update(paths)
        elif re.match(
            r"adduser (?!.*--(no-create-home|system))|useradd .*(?<!\S)(-\w*m\w*|--create-home)\b",
            text,
        ):
            self._shared.homes |= dict.fromkeys(text.split()[1:], len(self._shared.steps))
        elif re.match(r"ch(own|mod|grp) (?!.*(?<!\S)(-\w*R|--recursive))", text):
            self._paths += [path for path in paths if not copies.is_folder(path)]
        else:
            self._paths += paths

    def _downloads(self, calls: list[list[str]], targets: list[str]) -> None:
        for call in calls:
            pairs = list(zip(["", *call], call, strict=False))
            saved = [word for last, word in pairs if re.fullmatch(r"-\w*[oO]|--output", last)]
            for word in [*targets, *(saved or [word for word in call if "://" in word])]:
                name = posixpath.basename(word) if "://" in word else word
                if name not in ("", "-", "/dev/null", "1", "2"):
                    self._stage.missing[absolute(self._folder, name)] = self._origin

    def _lacking(self, path: str) -> str:
        clones = {folder: clone.origin for folder, clone in self._shared.clones.by_folder.items()}
        mounted = dict.fromkeys(self._mounted, "a mount")
        for missing, origin in (self._stage.missing | clones | mounted).items():
            if is_within(path, missing):
                return f"{missing} from {origin}"
        return ""

    def _check_scripts(self, paths: list[str], quote: str) -> None:
        for source in filter(None, map(self._shared.copies.source_of, paths)):
            if source.suffix == ".sh" and source.is_file() and not re.match("ch(mod|own)", quote):
                lines = re.split(r"&&|[;|\n]", source.read_text("utf-8", "replace"))
                if advice := next(filter(None, (network_advice(x.split()) for x in lines)), ""):
                    advice = f"{source.name} seems to need a network, which `run` lacks. {advice}"
                    self._draft.note(Kind.TO_DO, self._origin, quote, advice)

    def _add_step(self, command: str | list[str]) -> None:
        stage = self._stage
        plain = {name: without_login(value) for name, value in stage.variables.items()}
        env = {
            name: value
            for name, value in plain.items()
            if not (is_secret(name, value) or holds_secret(value) or HIDDEN in value)
        }
        user = "" if stage.is_root else stage.user
        workdir = "/" if self._lacking(stage.workdir) else stage.workdir
        self._shared.steps.append(Step(self._origin, command, user, workdir, env, self._paths))


def _accepting_folders(script: str, commands: Sequence[Command]) -> str:
    """`copy` comes before the steps, so it may already have made the folder of a `mkdir`."""
    text = script.encode()
    for command in reversed(commands):
        if re.match(r"mkdir (?!.*(?<!\S)(-\w*p|--parents))", command.text):
            text = text[: command.span[0]] + b"mkdir -p" + text[command.span[0] + len("mkdir") :]
    return text.decode()


def _without_the_others(
    script: str, commands: Sequence[Command], kept: Mapping[tuple[int, int], str]
) -> str:
    if any(c.documents for c in commands if c.span in kept):  # Those lie apart from their commands.
        text = script.encode()
        for command in reversed([c for c in commands if kept.get(c.span) != c.text]):
            start, end = command.span
            text = text[:start] + kept.get(command.span, "true").encode() + text[end:]
            for document in command.documents:
                text = text.replace(document.encode(), b"", 1)
        return text.decode()
    parts, joint = [], "&&"
    for command in commands:
        joint = command.after if joint == "&&" else joint
        if command.span in kept:
            parts += [" && " if joint == "&&" else "\n", kept[command.span]]
            joint = "&&"
    return "".join(parts[1:])

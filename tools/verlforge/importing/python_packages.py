"""Gathers what a series of pip commands leaves installed."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from verlforge.config.requirements import entries
from verlforge.config.requirements.model import Requirements
from verlforge.config.requirements.pyproject import read_project
from verlforge.config.requirements.read import read_requirements
from verlforge.config.stack import DEFAULT_PYTHON
from verlforge.core.errors import UserError
from verlforge.importing.context import Context
from verlforge.importing.draft import Draft, Kind
from verlforge.importing.options import UntranslatableError
from verlforge.importing.secrets import holds_secret, without_login


@dataclass
class Install:
    """One command that installs packages."""

    origin: str
    without_requirements: bool = False
    upgrades: bool = False
    indexes: dict[str, bool] = field(default_factory=dict)
    """The URL of each index, with any credentials, and whether it is used beside the default."""
    required: list[Requirement] = field(default_factory=list)
    """What it asks for, including what its files and its projects ask for."""
    indexes_of_files: set[str] = field(default_factory=set)
    logins: list[str] = field(default_factory=list)
    """The URLs from which credentials were taken out."""
    guessed: set[str] = field(default_factory=set)
    """The names that were made up from a repository's URL."""


def remote_requirement(text: str, install: Install) -> Requirement:
    """Reads a name with its versions, or a URL."""
    if (plain := without_login(text)) != text:
        install.logins.append(plain[plain.index("://") - 5 :].lstrip("+ @"))
    plain = re.sub(r"^git\+git@([^:/]+)[:/]", r"git+ssh://git@\1/", plain)
    with _as_advice():
        if holds_secret(plain):
            raise UserError("its URL holds a token.", "put the token into ~/.netrc.")
        if re.match(r"[\w+]+://", plain):
            name = entries.name_in(re.sub("#subdirectory=(python|src)$", "", plain), "")
            if plain.startswith("git+") and "egg=" not in plain:
                install.guessed.add(canonicalize_name(name))
            plain = f"{name} @ {plain}"
        requirement = entries.parsed(plain, "")
        if requirement.url:
            requirement.url = Requirement(
                entries.remote(requirement, requirement.url, "").wheels[0].text
            ).url
    return requirement


@contextlib.contextmanager
def _as_advice() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        problem = error.problem.removeprefix(": ")
        raise UntranslatableError(f"{problem} Fix: {error.fix}") from error


@dataclass
class PythonPackages:
    draft: Draft
    context: Context
    python: str = DEFAULT_PYTHON
    in_base: frozenset[str] = frozenset()
    installs: list[Install] = field(default_factory=list)
    _in_files: dict[str, Requirement] = field(default_factory=dict)
    _with_requirements: set[str] = field(default_factory=set)
    _uninstalled: dict[str, tuple[str, int]] = field(default_factory=dict)
    """For each package, the line that took it out, and the number of installs before that."""

    def add(self, new: Requirement, install: Install) -> None:
        """A later command replaces a version that it does not accept, as pip would."""
        name, draft = new.name, self.draft
        if old := draft.wheels.get(name):
            new.extras |= old.extras
            if old.marker != new.marker and new.marker:
                draft.add("wheels", str(old))
            elif not (new.url or install.upgrades or _replaces(new, old)):
                new.url, new.specifier = old.url, old.specifier & new.specifier
        if name in self._in_files and _replaces(new, self._in_files[name]) and not new.url:
            draft.add("overrides", str(new))
        if install.upgrades and name in self.in_base and not (new.specifier or new.url):
            advice = f"The base's version is kept. For a newer one, write {name}>=VERSION."
            draft.note(Kind.DIFFERS, install.origin, f"pip install --upgrade {name}", advice)
        draft.require(new)
        self._installed(new, install)

    def _installed(self, requirement: Requirement, install: Install) -> None:
        install.required.append(requirement)
        self._uninstalled.pop(name := requirement.name, None)
        if not install.without_requirements:
            self._with_requirements.add(name)
            self.draft.discard("without_requirements", name)
        elif name not in self._with_requirements:
            self.draft.add("without_requirements", name)

    def uninstall(self, text: str, origin: str) -> None:
        name = canonicalize_name(text)
        self._uninstalled[name] = origin, len(self.installs)
        self.draft.wheels.pop(name, None)

    def exclude_uninstalled(self) -> list[str]:
        """Returns those of the base, which only running pip can take out."""
        for name, (origin, count) in self._uninstalled.items():
            self.draft.add("exclude", name)
            kind, advice = Kind.DIFFERS, "It is under `exclude`."
            if name in self._with_requirements:
                kind = Kind.TO_DO
                advice += " pip kept what it requires. List those that you need under `wheels`."
            else:
                advice += " What only it requires is left out too."
            if any(not later.without_requirements for later in self.installs[count:]):
                kind = Kind.TO_DO
                places = "`exclude` and the first step" if name in self.in_base else "`exclude`"
                advice += f" If a later line needs it, pip put it back, so remove it from {places}."
            self.draft.note(kind, origin, f"pip uninstall {name}", advice)
        return [name for name in self._uninstalled if name in self.in_base]

    def add_file(
        self, file: Path, install: Install, extras: Sequence[str] = (), groups: Sequence[str] = ()
    ) -> None:
        chosen = {key: list(v) for key, v in (("extras", extras), ("groups", groups)) if v}
        label = self.context.label(file)
        # It is listed even if it cannot be read, so that no lock can quietly lack its packages.
        self.draft.add("requirements", {"file": label, **chosen} if chosen else label)
        with self._in_workspace(file) as path:
            found = read_requirements(path, extras, groups, self.python)
            projects = [read_project(project.folder, self.python) for project in found.projects]
        for requirement in self._asked(found, install):
            earlier = self.draft.wheels.get(requirement.name)
            if earlier and _replaces(requirement, earlier):
                del self.draft.wheels[requirement.name]
            self._in_files[requirement.name] = requirement
            self._installed(requirement, install)
        for project in projects:
            install.required += self._asked(project.requirements, install)

    def add_limits(self, key: str, file: Path, install: Install) -> None:
        self.context.label(file)
        with self._in_workspace(file) as path:
            found = read_requirements(path, python=self.python)
        lines = [line.text for line in [*found.wheels, *found.constraints]]
        self.draft.add(key, *(text for text in lines if " @ " not in text))
        advice = f"Its versions are copied into `{key}`, so editing the file has no effect."
        self.draft.note(Kind.DIFFERS, install.origin, file.name, advice)

    def add_project(self, folder: Path, extras: str, install: Install) -> None:
        self.draft.add("native", self.context.label(folder))
        with self._in_workspace(folder) as path:
            project = read_project(path, self.python)
            own = entries.parsed(project.name + extras, "")
        if extras:
            self.draft.require(own)
        self._installed(own, install)
        install.required += self._asked(project.requirements, install)

    def _asked(self, found: Requirements, install: Install) -> list[Requirement]:
        for index in found.indexes:
            install.indexes.setdefault(index.text, True)
            install.indexes_of_files.add(index.text)
        self.draft.clues += [line.text for line in found.wheels]
        return [Requirement(line.text) for line in found.wheels]

    @contextlib.contextmanager
    def _in_workspace(self, path: Path) -> Iterator[Path]:
        with contextlib.chdir(self.context.workspace), _as_advice():
            yield path.relative_to(self.context.workspace)


def _replaces(new: Requirement, old: Requirement) -> bool:
    """Says whether the two cannot both hold, as far as their pins tell."""
    return bool(old.url and new.specifier) or any(
        pin.operator == "==" and "*" not in pin.version and not other.contains(pin.version, True)
        for one, other in ((new.specifier, old.specifier), (old.specifier, new.specifier))
        for pin in one
    )

"""Asks rattler who requires an image's conda packages, and what holds them at their versions."""

import asyncio
import functools
from collections.abc import Iterable, Mapping, Sequence

import rattler
from rattler import exceptions

from verlforge.config.removal import name_in
from verlforge.core.errors import UserError
from verlforge.core.lockfile import LockedFile
from verlforge.core.urls import without_credentials
from verlforge.download.http_failures import server_fix
from verlforge.lock.conda import CondaResolver
from verlforge.lock.context import Upgrade
from verlforge.lock.holders import listed, moves, quoted
from verlforge.lock.stack_lines import StackLine, StackLines

_Records = list[rattler.RepoDataRecord]


class CondaIndex(CondaResolver):
    """A resolver that also shows the records that it chooses from."""

    def releases(self, names: Sequence[str]) -> dict[str, _Records]:
        platforms = [rattler.Subdir("linux-64"), rattler.Subdir("noarch")]
        query = self._gateway.query([self._channel], platforms, names, recursive=False)
        try:
            found = asyncio.run(query)
        except exceptions.GatewayError as error:
            raise UserError(
                without_credentials(f"cannot read the index at {self._channel}: {error}"),
                server_fix(str(error), "VERLFORGE_CONDA_CHANNEL")
                or "set VERLFORGE_CONDA_CHANNEL to the URL of a mirror of conda-forge.",
            ) from error
        releases: dict[str, _Records] = {name: [] for name in names}
        for record in (record for records in found for record in records):
            releases[record.name.normalized].append(record)
        return releases


class CondaFacts:
    kind = "conda"

    def __init__(
        self, index: CondaIndex, python: str, files: Sequence[LockedFile], lines: StackLines
    ) -> None:
        self._index, self._python, self._lines = index, python, lines
        self._files = [file for file in files if file.kind == "conda"]
        self.versions = {file.name: file.version for file in self._files}

    @functools.cached_property
    def requirers(self) -> Mapping[str, Sequence[str]]:
        requirers: dict[str, list[str]] = {name: [] for name in self.versions}
        for name, record in self._locked.items():
            for required in requirers.keys() & map(_name_in, record.depends):
                requirers[required].append(name)
        return requirers

    def asked_for(self) -> list[str]:
        asked = {line.name for line in self._lines.under("conda")}
        return [name for name in self.versions if name_in(name) in asked]

    def newest(self, names: Iterable[str], within_own_limits: bool = False) -> dict[str, str]:
        newest = {}
        for name in names:
            texts = [line.text for line in self.limits(name) if within_own_limits]
            specs = list(map(_spec, texts))
            allowed = [r for r in self._releases[name] if all(s.matches(r) for s in specs)]
            if allowed:
                newest[name] = str(max(record.version for record in allowed))
        return newest

    @staticmethod
    def is_newer(version: str, than: str) -> bool:
        return rattler.Version(version) > rattler.Version(than)

    def after(self, upgrade: Upgrade) -> Mapping[str, str]:
        try:
            return self._solved(upgrade.kept(self._files))
        except exceptions.SolverError:
            return {}

    def limits(self, name: str) -> list[StackLine]:
        lines = [line for line in self._lines.naming(name, "conda") if line.text != name]
        if name == "python":
            where = "the key `python`, whose default is 3.12"
            lines.append(StackLine("conda", f"python={self._python}", name, where.__str__))
        return lines

    def holders(self, name: str, newest: str) -> list[str]:
        builds = [record for record in self._releases[name] if str(record.version) == newest]

        def excludes(text: str) -> bool:
            return not any(map(_spec(text).matches, builds))

        if own := [f"The stack has {line}." for line in self.limits(name) if excludes(line.text)]:
            return own
        bounds: dict[str, list[str]] = {}
        for other, record in self._locked.items():
            for text in dict.fromkeys([*record.depends, *record.constrains]):
                if _name_in(text) == name and excludes(text):
                    bounds.setdefault(text, []).append(f"{other} {record.version}")
        if bounds:
            return [f"`{text}` is required by {listed(by)}." for text, by in bounds.items()]
        try:
            solved = self._solved(self._files, f"{name} =={newest}")
        except exceptions.SolverError as error:
            return [quoted(f"Asked for {name} {newest}, conda says:", str(error).splitlines())]
        return [moves(name, newest, self.versions, solved)]

    def _solved(self, preferred: Sequence[LockedFile], *further: str) -> dict[str, str]:
        asked = [line.text for line in self._lines.under("conda")]
        try:
            files = self._index.resolve(
                [f"python={self._python}", "pip", *asked, *further], "the stack", preferred
            )
        except UserError as error:
            if isinstance(error.__cause__, exceptions.SolverError):
                raise error.__cause__ from None
            raise
        return {file.name: file.version for file in files}

    @functools.cached_property
    def _releases(self) -> dict[str, _Records]:
        """Leaves out the builds for other versions of Python."""
        python = rattler.Version(self.versions.get("python", self._python))

        @functools.cache
        def suits(dependency: str) -> bool:
            name, _, rest = dependency.partition(" ")
            if name not in ("python", "python_abi") or not rest:
                return True
            return rattler.VersionSpec(_spec(dependency).version or "*").matches(python)

        return {
            name: [record for record in records if all(map(suits, record.depends))]
            for name, records in self._index.releases(list(self.versions)).items()
        }

    @functools.cached_property
    def _locked(self) -> dict[str, rattler.RepoDataRecord]:
        return {
            file.name: record
            for file in self._files
            for record in self._releases[file.name]
            if record.file_name == file.filename
        }


def _spec(text: str) -> rattler.MatchSpec:
    return rattler.MatchSpec(text, strict=False)


def _name_in(dependency: str) -> str:
    return dependency.split()[0].partition("[")[0]

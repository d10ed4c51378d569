"""The packages of an image as an existing lock has them, and what requires each of them."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from verlforge.archive.python_layout import PythonLayout
from verlforge.config.definition import Definition, build_set
from verlforge.config.locked_base import LockedBase
from verlforge.config.removal import name_in
from verlforge.core.errors import UserError, report
from verlforge.core.lockfile import IMAGE_SET, Lock, LockedFile
from verlforge.lock.conda_facts import CondaFacts, CondaIndex
from verlforge.lock.context import LockContext
from verlforge.lock.deb_facts import DebRelation, deb_relations
from verlforge.lock.direct import DirectSources
from verlforge.lock.image_request import image_request
from verlforge.lock.indexes import PythonIndexes
from verlforge.lock.native import native_packages
from verlforge.lock.provided import Provided
from verlforge.lock.stack import IMAGE_DEBS, python_packages_in
from verlforge.lock.stack_lines import StackLines
from verlforge.lock.urls import UrlResolver
from verlforge.lock.uv import Uv
from verlforge.lock.wheel_facts import WheelFacts
from verlforge.lock.wheels import WheelRequest, WheelResolver

# A lock does not record its base's glibc. Whatever it pins runs on a newer one as well.
_GLIBC_OF_A_BASE = "2.40"


@dataclass(frozen=True, order=True)
class Package:
    kind: str
    """The kind of its file, or `native`, or `base` for a Python package of the base image."""
    name: str
    version: str


class LockedImage:
    """A resolver is asked only when an answer needs it, so debs need no network."""

    def __init__(
        self, definition: Definition, lock: Lock, lines: StackLines, context: LockContext
    ) -> None:
        self.definition, self.lock, self.lines, self._context = definition, lock, lines, context
        self._base, self._files = LockedBase.of(lock), lock.files(IMAGE_SET)
        libc = (file.version.split("-")[0] for file in self._files if file.name == "libc6")
        self._glibc = next(libc, _GLIBC_OF_A_BASE)
        native = {r.source.name: r.source.version for r in definition.recipes.values()}
        native |= {project.name: project.version or "" for project in definition.projects.values()}
        self.files: dict[Package, LockedFile] = {}
        for file in self._files:
            is_native = file.kind in ("sdist", "git") and file.name in native
            self.files[Package("native" if is_native else file.kind, file.name, file.version)] = (
                file
            )
        of_base = self._base.provides if self._base else {}
        self.python = {name: Package("base", name, version) for name, version in of_base.items()}
        """The packages by the names that pip knows."""
        self.python |= {
            name: Package("native", name, version)
            for name, version in native.items()
            if build_set(name) in lock.sets
        }
        for package, file in self.files.items():
            if file.kind == "conda":
                self.python |= dict.fromkeys(map(name_in, provides(file)), package)
            elif file.kind != "deb":
                self.python[file.name] = package
        self.packages = sorted({*self.files, *self.python.values()})
        self._by_name = {(package.kind, package.name): package for package in self.packages}

    def pip_names(self, package: Package) -> list[str]:
        return self._pip_names.get(package, [])

    def requirers(self, package: Package) -> list[Package]:
        if package.kind == "deb":
            names = [r.requirer.name for r in self.deb_relations.get(package.name, ())]
            return sorted({self._by_name["deb", name] for name in names} - {package})
        names = list(self.conda.requirers[package.name]) if package.kind == "conda" else []
        found = {self._by_name["conda", name] for name in names}
        for name in self.pip_names(package):
            found |= {
                self.python[n] for n in self.wheels.requirers.get(name, ()) if n in self.python
            }
        return sorted(found - {package})

    def asked_by(self, package: Package) -> Iterator[object]:
        """Yields what asks for the package itself. Each prints as a line of a file, or a rule."""
        if package.kind == "deb":
            yield from self.lines.naming(package.name, "debs")
            if not self._base and package.name in IMAGE_DEBS:
                yield "every image has it"
            elif self.files[package].details.get("Essential") == "yes":
                yield "an essential package, which every image has"
        elif package.kind == "conda":
            yield from self.lines.naming(package.name, "conda")
            yield from ["every image has it"] * (package.name in ("python", "pip"))
        elif package.kind == "base":
            yield "the base image has it"
        for name in self.pip_names(package):
            yield from self.lines.naming(name, "native", "wheels")

    @functools.cached_property
    def deb_relations(self) -> Mapping[str, Sequence[DebRelation]]:
        """The relations that each deb satisfies."""
        relations: dict[str, list[DebRelation]] = {}
        for relation in deb_relations(self.lock.files(IMAGE_SET, "deb")):
            relations.setdefault(relation.required, []).append(relation)
        return relations

    @functools.cached_property
    def conda(self) -> CondaFacts:
        index = CondaIndex(self._context.settings, self._glibc)
        return CondaFacts(index, self.definition.stack.python_version, self._files, self.lines)

    @functools.cached_property
    def wheels(self) -> WheelFacts:
        definition, context, stack = self.definition, self._context, self.definition.stack
        uv = Uv(context, PythonIndexes(context, stack.indexes), stack.python_version, self._glibc)
        urls = UrlResolver(context, (file for files in self.lock.sets.values() for file in files))
        direct, layout = DirectSources(urls, uv), PythonLayout(version=stack.python_version)
        conda = [file for file in self.lock.files(IMAGE_SET, "conda") if provides(file)]
        context.downloaded(conda)  # This gets them side by side.
        from_conda = [each for file in conda for each in python_packages_in(file, context, layout)]
        try:
            native = list(native_packages(definition, self.lock, urls, uv))
            request = image_request(definition, from_conda, native, direct, self.lock)
        except UserError as error:
            if not definition.changed_since(self.lock):
                raise
            report(f"warning: what native packages require is left out, because {error.problem}")
            asked = [line.text for line in self.lines.under("wheels") if "@" not in line.text]
            request = WheelRequest(str(definition.stack_file), asked, from_conda)
        of_base = self._base.provides if self._base else {}
        installed = [Provided(name, version, []) for name, version in of_base.items()]
        resolver = WheelResolver(uv, direct.wheels, installed)
        return WheelFacts(resolver, request, self._files, self.lines)

    @functools.cached_property
    def _pip_names(self) -> dict[Package, list[str]]:
        names: dict[Package, list[str]] = {}
        for name, package in self.python.items():
            names.setdefault(package, []).append(name)
        return names


def provides(file: LockedFile) -> list[str]:
    """Returns NAME==VERSION of each Python package in a conda package."""
    return file.details.get("provides", "").split()

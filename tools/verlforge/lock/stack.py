"""Locks a stack: first its image, then the root of each build."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from packaging.requirements import Requirement

from verlforge.archive.python_layout import PythonLayout
from verlforge.config.apt import Apt
from verlforge.config.definition import Definition, build_set, downloads_set, sources_set
from verlforge.config.recipe import Build, Source
from verlforge.core.errors import UserError, report
from verlforge.core.lockfile import BASE_SET, IMAGE_SET, KEYS_SET, Lock, LockedFile
from verlforge.lock.apt_root import AptRoot
from verlforge.lock.base import resolve_base
from verlforge.lock.conda import CondaResolver
from verlforge.lock.context import LockContext, Upgrade
from verlforge.lock.debs import ESSENTIAL, DebResolver, mirror_to_resolve_with
from verlforge.lock.indexes import PythonIndexes
from verlforge.lock.provided import (
    Provided,
    build_requirements,
    provided_by_conda,
    provided_by_recipe,
)
from verlforge.lock.urls import UrlResolver
from verlforge.lock.uv import Uv
from verlforge.lock.wheels import WheelRequest, WheelResolver

_LAYOUT = PythonLayout()
_IMAGE_DEBS = (*ESSENTIAL, "apt", "ca-certificates", "netbase")
_BUILD_TOOLS = ("g++", "make", "patch")
_PYTHON = (f"python={_LAYOUT.version}", "pip")
# An extension works only with exactly the versions of these that it was compiled against.
_BINARY_INTERFACES = ("torch", "triton", "nvidia-*", "cuda-*")


class StackResolver:
    def __init__(
        self,
        definition: Definition,
        previous: Lock,
        upgrade: Upgrade,
        context: LockContext,
        apt_debs: Sequence[LockedFile],
    ) -> None:
        self._definition = definition
        self._stack = stack = definition.stack
        self._origin = origin = str(definition.stack_file)
        self._context = context
        self._kept = Lock({}, {name: upgrade.kept(files) for name, files in previous.sets.items()})
        self._provided_by = functools.cache(self._read_provided)
        kept_files = (file for files in self._kept.sets.values() for file in files)
        self._urls = UrlResolver(context, kept_files)
        self._sets: dict[str, list[LockedFile]] = {}

        self._base = base = stack.base and resolve_base(stack.base, self._kept, context, origin)
        if base:
            self._sets[BASE_SET] = base.locked.records()
        self._debs = stack.apt and self._deb_resolver(stack.apt, apt_debs)
        self._image_debs = self._debs_for([*(() if base else _IMAGE_DEBS), *stack.debs], origin)
        libc = (deb.version.split("-")[0] for deb in self._image_debs if deb.name == "libc6")
        glibc = base.glibc if base else next(libc)
        self._conda = CondaResolver(context.settings, glibc)
        urls = filter(None, (Requirement(text).url for text in stack.wheels))
        by_url = [self._urls.wheel(url, origin) for url in urls]
        installed = base.distributions if base else ()
        self._uv = Uv(context, PythonIndexes(context, stack.indexes), _LAYOUT.version, glibc)
        self._wheels = WheelResolver(self._uv, by_url, installed)

    def resolve(self) -> Lock:
        report("Resolving the image")
        stack, sets = self._stack, self._sets
        conda = self._conda_for(stack.conda, self._origin, self._kept.files(IMAGE_SET, "conda"))
        provided = self._provided(conda)
        sources: dict[str, LockedFile] = {}
        builds: dict[str, tuple[Build, str]] = {}
        for folder, recipe in self._definition.recipes.items():
            name, origin = recipe.source.name, str(self._definition.recipe_file(folder))
            builds[name] = (recipe.build, origin)
            if source := self._source(recipe.source, origin):
                sources[name] = source
            if recipe.build.install:
                continue
            if source:
                [archive] = self._context.downloaded([source])
                provided.append(provided_by_recipe(recipe, archive, origin))
            else:
                provided.append(Provided(name, recipe.source.version, recipe.requires or []))
        request = WheelRequest(
            self._origin,
            list(map(_without_url, stack.wheels)),
            provided,
            stack.constraints,
            stack.overrides,
            stack.exclude,
            stack.without_requirements,
            self._kept.files(IMAGE_SET, "wheel", "sdist"),
        )
        from_index = self._wheels.resolve(request)
        conda = [self._with_provides(file) for file in conda]
        sets[IMAGE_SET] = [*self._image_debs, *conda, *from_index, *sources.values()]

        for sdist in (file for file in from_index if file.kind == "sdist"):
            wheels = build_requirements(self._context.downloaded([sdist])[0])
            sources[sdist.name] = sdist
            builds[sdist.name] = (Build.model_construct(wheels=wheels), sdist.filename)
        for name, (build, origin) in builds.items():
            report(f"Resolving the build root of {name}")
            root = self._root(build_set(name), build, origin, Lock({}, sets))
            sets[build_set(name)] = [sources[name], *root] if name in sources else root
            sets[downloads_set(name)] = self._downloads(downloads_set(name), build, origin)
            sets[sources_set(name)] = list(self._extra_sources(build, origin))
        return Lock(self._definition.requested(), {name: f for name, f in sets.items() if f})

    def _deb_resolver(self, apt: Apt, apt_debs: Sequence[LockedFile]) -> DebResolver:
        keys = {
            archive.name: self._urls.file(archive.key, self._origin, f"{archive.name}-key")
            for archive in apt.archives()
            if archive.key
        }
        self._sets[KEYS_SET] = list(keys.values())
        key_files = dict(zip(keys, self._context.downloaded(self._sets[KEYS_SET]), strict=True))
        mirror = mirror_to_resolve_with(self._context.settings)
        root = AptRoot(self._context, apt_debs, mirror)
        if self._base:
            if not self._base.dpkg_status:
                raise UserError(
                    f"{self._origin}: the base has no dpkg, or its /lib is not a link into /usr.",
                    "leave out `apt` and `debs`, or choose a newer Debian or Ubuntu base.",
                )
            (root.state / "status").write_text(self._base.dpkg_status)
        # The image's set comes last, so that its versions win where a build's differ.
        set_names = sorted(self._kept.sets, key=lambda name: name == IMAGE_SET)
        pins = [deb for name in set_names for deb in self._kept.files(name, "deb")]
        return DebResolver(root, mirror, apt, pins, key_files)

    def _debs_for(self, requests: Sequence[str], origin: str) -> list[LockedFile]:
        if not requests:
            return []
        if not self._debs:
            raise UserError(
                f"{origin} asks for debs, and {self._origin} does not say where they come from.",
                "add `apt` to the stack, with the base's distribution and suites.",
            )
        return self._debs.resolve(requests, origin)

    def _conda_for(
        self,
        requests: Sequence[str],
        origin: str,
        preferred: Sequence[LockedFile],
        fixed: Sequence[LockedFile] = (),
    ) -> list[LockedFile]:
        if not self._stack.uses_base_python:
            return self._conda.resolve([*_PYTHON, *requests], origin, preferred, fixed)
        if requests:
            raise UserError(
                f"{origin} asks for conda packages, and {self._origin} uses the base's Python.",
                "list them under `build.wheels`, in a recipe for that stack.",
            )
        return []

    def _source(self, source: Source, origin: str) -> LockedFile | None:
        name, version = source.name, source.version
        if source.git and source.revision:
            return self._urls.git(name, version, source.git, source.revision, origin)
        if not source.sdist:
            return None
        kept = self._kept.files(IMAGE_SET, "sdist")
        pin = next((pin for pin in kept if (pin.name, pin.version) == (name, version)), None)
        if pin and self._uv.indexes.still_serves(pin):
            return pin
        return self._uv.indexes.sdist(name, version, origin)

    def _extra_sources(self, build: Build, origin: str) -> Iterator[LockedFile]:
        for name, source in build.sources.items():
            if source.git and source.revision:
                yield self._urls.git(name, "", source.git, source.revision, origin)
            elif source.url:
                yield self._urls.file(source.url, origin, name)

    def _downloads(self, set_name: str, build: Build, origin: str) -> list[LockedFile]:
        files = [self._urls.file(text, origin) for text in build.downloads if "://" in text]
        if releases := [text for text in build.downloads if "://" not in text]:
            request = WheelRequest(
                origin,
                releases,
                without_requirements=[release.partition("==")[0] for release in releases],
                preferred=self._kept.files(set_name, "wheel"),
                allow_sdists=False,
            )
            files += self._wheels.resolve(request)
        return files

    def _root(self, set_name: str, build: Build, origin: str, image: Lock) -> list[LockedFile]:
        # With no `apt`, a base must have its own tools.
        tools = [*(() if self._base else ESSENTIAL), *(_BUILD_TOOLS if self._debs else ())]
        debs = self._debs_for([*tools, *build.debs], origin)
        image_conda = image.files(IMAGE_SET, "conda")
        own_conda = {file.name: file for file in self._kept.files(set_name, "conda")}
        preferred = list((own_conda | {file.name: file for file in image_conda}).values())
        conda = self._conda_for(build.conda, origin, preferred, image_conda)

        # The root keeps its own pins, so that upgrading the image recompiles nothing.
        image_wheels = image.files(IMAGE_SET, "wheel")
        pins = {f.name: f for f in [*image_wheels, *self._kept.files(set_name, "wheel")]}
        same_as_image = [
            f"{file.name}=={file.version}"
            for file in image_wheels
            if any(fnmatchcase(file.name, pattern) for pattern in _BINARY_INTERFACES)
        ]
        request = WheelRequest(
            origin,
            [*build.wheels, *["pip"] * self._stack.uses_base_python],
            self._provided(conda),
            [*self._stack.constraints, *same_as_image],
            preferred=list(pins.values()),
            allow_sdists=False,
        )
        return [*debs, *map(self._with_provides, conda), *self._wheels.resolve(request)]

    def _provided(self, conda: Sequence[LockedFile]) -> list[Provided]:
        return [distribution for file in conda for distribution in self._provided_by(file)]

    def _read_provided(self, file: LockedFile) -> list[Provided]:
        if file.details.get("needs") != "python":
            return []
        return provided_by_conda(self._context.downloaded([file])[0], _LAYOUT)

    def _with_provides(self, file: LockedFile) -> LockedFile:
        """Records the names that pip knows a conda package by: pytorch provides torch."""
        provides = " ".join(f"{dist.name}=={dist.version}" for dist in self._provided_by(file))
        details = {"build": file.details["build"], **({"provides": provides} if provides else {})}
        return dataclasses.replace(file, details=details)


def _without_url(text: str) -> str:
    requirement = Requirement(text)
    requirement.url = None
    return str(requirement)

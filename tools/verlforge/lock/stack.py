"""Locks a stack: first its image, then the root of each build."""

import dataclasses
import functools
from collections.abc import Sequence
from fnmatch import fnmatchcase

from verlforge.archive.python_layout import PythonLayout
from verlforge.config.apt import Apt
from verlforge.config.definition import (
    BYTECODE_SET,
    Definition,
    build_set,
    downloads_set,
    sources_set,
)
from verlforge.config.recipe import Build
from verlforge.config.removal import name_in
from verlforge.core.errors import UserError, report
from verlforge.core.failures import Failures
from verlforge.core.lockfile import BASE_SET, IMAGE_SET, KEYS_SET, Lock, LockedFile
from verlforge.lock.apt_root import AptRoot
from verlforge.lock.base import InspectedBase, resolve_base
from verlforge.lock.conda_facts import CondaIndex
from verlforge.lock.context import LockContext, Upgrade
from verlforge.lock.debs import ESSENTIAL, DebResolver, mirror_to_resolve_with
from verlforge.lock.direct import DirectSources
from verlforge.lock.image_request import check_removed, image_request
from verlforge.lock.indexes import PythonIndexes
from verlforge.lock.native import NativePackage, native_packages, needing
from verlforge.lock.provided import Provided, build_requirements, provided_by_conda
from verlforge.lock.urls import UrlResolver
from verlforge.lock.uv import Uv
from verlforge.lock.wheels import WheelRequest, WheelResolver

IMAGE_DEBS = (*ESSENTIAL, "apt", "ca-certificates", "netbase")
_BUILD_TOOLS = ("g++", "make", "patch")
# An extension works only with exactly the versions of these that it was compiled against.
_BINARY_INTERFACES = ("torch", "triton", "nvidia-*", "cuda-*")
# If the system cannot be resolved, this lets the sources and URLs be tried all the same.
_STAND_IN_GLIBC = "2.28"


class StackResolver:
    """Creating one resolves the image's debs and conda packages, and pins its native sources.

    After a failure, it and `resolve` try all that does not depend on what failed, and then raise.
    """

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
        self._context, self._layout = context, PythonLayout(version=stack.python_version)
        self._kept = Lock({}, {name: upgrade.kept(files) for name, files in previous.sets.items()})
        self._provided_by = functools.cache(
            functools.partial(python_packages_in, context=context, layout=self._layout)
        )
        kept_files = (file for files in self._kept.sets.values() for file in files)
        self._urls = UrlResolver(context, kept_files)
        self._sets: dict[str, list[LockedFile]] = {}

        self._failures = failures = Failures()

        self._base: InspectedBase | None = None
        self._debs: DebResolver | None = None
        self._image_debs: list[LockedFile] = []
        self._has_system = bool(failures.attempt(self._resolve_system, apt_debs))
        libc = (deb.version.split("-")[0] for deb in self._image_debs if deb.name == "libc6")
        glibc = self._base.glibc if self._base else next(libc, _STAND_IN_GLIBC)
        report("Resolving the image")
        self.conda = CondaIndex(context.settings, glibc)
        self._image_conda: list[LockedFile] = []
        self._has_python = False
        """Without all that the indexes must not supply, uv's failures would mislead."""
        from_conda: list[Provided] | None = None
        if self._has_system:
            with failures.noted():
                kept_conda = self._kept.files(IMAGE_SET, "conda")
                self._image_conda = self._conda_for(stack.conda, origin, kept_conda)
                from_conda = self._provided(self._image_conda)

        uv = Uv(context, PythonIndexes(context, stack.indexes), stack.python_version, glibc)
        self._native = native = list(
            native_packages(definition, self._kept, self._urls, uv, failures)
        )
        self._direct = direct = DirectSources(self._urls, uv)
        with failures.noted():
            self.request = image_request(definition, from_conda or [], native, direct, self._kept)
            """What the image asks of the Python indexes."""
            self._has_python = from_conda is not None
        installed = self._base.distributions if self._base else ()
        self.wheels = WheelResolver(uv, direct.wheels, installed)
        if failures:
            self.resolve()  # This finds the remaining failures, and raises all.

    def _resolve_system(self, apt_debs: Sequence[LockedFile]) -> bool:
        """Resolves the base and the image's debs. It raises if no root can be resolved either."""
        stack, origin = self._stack, self._origin
        if stack.base:
            self._base = resolve_base(stack.base, self._layout, self._kept, self._context, origin)
            self._sets[BASE_SET] = self._base.locked.records()
        self._debs = self._deb_resolver(stack.apt, apt_debs) if stack.apt else None
        system = () if self._base else IMAGE_DEBS
        debs = self._failures.attempt(self._debs_for, [*system, *stack.debs], origin)
        self._image_debs = self._debs_for(system, origin) if debs is None else debs
        return True

    @functools.cached_property
    def _from_index(self) -> list[LockedFile]:
        return self.wheels.resolve(self.request)

    @functools.cached_property
    def image(self) -> list[LockedFile]:
        """The image's own files."""
        sources = [package.source for package in self._native if package.source]
        conda = map(self._with_provides, self._image_conda)
        return [*self._image_debs, *conda, *self._from_index, *sources]

    def without_builds(self) -> Lock:
        """Resolves only what the image holds. That is no lock to build with."""
        return Lock({}, {**self._sets, IMAGE_SET: self.image})

    def newest_deb(self, name: str) -> str:
        assert self._debs, "an image has debs only if its stack has `apt`"
        return self._debs.newest(name)

    def resolve(self) -> Lock:
        failures, packages = self._failures, list(self._native)
        # If the image fails, the roots are still tried. They then have fewer constraints.
        image = Lock({}, {IMAGE_SET: self._image_conda})
        if self._has_python and (whole := failures.attempt(self.without_builds)):
            failures.attempt(check_removed, self._definition, image := whole)
            for file in self._from_index:
                if file.kind in ("sdist", "git"):
                    with failures.noted():
                        packages.append(self._without_recipe(file))
        sets = dict(image.sets)
        for package in packages:
            name, build, origin = package.name, package.build, package.origin
            report(f"Resolving the build root of {name}")
            sets[build_set(name)] = [package.source] if package.source else []
            sets[build_set(name)] += self._root(package, image)
            sets[downloads_set(name)] = self._downloads(downloads_set(name), build, origin)
            sets[sources_set(name)] = self._extra_sources(build, origin)
        failures.raise_all()
        if self._layout != PythonLayout():
            sets[BYTECODE_SET] = [
                *self._debs_for(() if self._base else ESSENTIAL, self._origin),
                *self._conda_for((), self._origin, self._image_conda, self._image_conda),
            ]
        return Lock(self._definition.requested(), {name: f for name, f in sets.items() if f})

    def _without_recipe(self, source: LockedFile) -> NativePackage:
        if source.kind == "git":
            wheels = self._direct.git[source.name].build_requires
        else:
            wheels = build_requirements(self._context.downloaded([source])[0])
        return NativePackage(source.name, source.filename, needing(wheels), source, None)

    def _with_conda(self, build: Build) -> Build:
        """A build that needs torch must get the image's own, even if that is conda's."""
        needed = set(map(name_in, build.wheels)).intersection(_BINARY_INTERFACES)
        conda = [
            file.name
            for file in self._image_conda
            if needed & {each.name for each in self._provided_by(file)}
        ]
        return build.model_copy(update={"conda": conda})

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
            python = [f"python={self._layout.version}", "pip"]
            return self.conda.resolve([*python, *requests], origin, preferred, fixed)
        if requests:
            raise UserError(
                f"{origin} asks for conda packages, and {self._origin} uses the base's Python.",
                "list them under `build.wheels`, in a recipe for that stack.",
            )
        return []

    def _extra_sources(self, build: Build, origin: str) -> list[LockedFile]:
        files = []
        for name, source in build.sources.items():
            with self._failures.noted():
                if source.git and source.revision:
                    files.append(self._urls.git(name, "", source.git, source.revision, origin))
                elif source.url:
                    files.append(self._urls.file(source.url, origin, name))
        return files

    def _downloads(self, set_name: str, build: Build, origin: str) -> list[LockedFile]:
        files = []
        for url in (text for text in build.downloads if "://" in text):
            with self._failures.noted():
                files.append(self._urls.file(url, origin))
        releases = [text for text in build.downloads if "://" not in text]
        if releases and self._has_python:
            request = WheelRequest(
                origin,
                releases,
                without_requirements=[release.partition("==")[0] for release in releases],
                preferred=self._kept.files(set_name, "wheel"),
                allow_sdists=False,
            )
            files += self._failures.attempt(self.wheels.resolve, request) or []
        return files

    def _root(self, package: NativePackage, image: Lock) -> list[LockedFile]:
        # With no `apt`, a base must have its own tools.
        tools = [*(() if self._base else ESSENTIAL), *(_BUILD_TOOLS if self._debs else ())]
        files, attempt = [], self._failures.attempt
        if self._has_system:
            files += attempt(self._debs_for, [*tools, *package.build.debs], package.origin) or []
        if self._has_python:
            files += attempt(self._python_of_root, package, image) or []
        return files

    def _python_of_root(self, package: NativePackage, image: Lock) -> list[LockedFile]:
        set_name, build, origin = build_set(package.name), package.build, package.origin
        if all(recipe.source.name != package.name for recipe in self._definition.recipes.values()):
            build = self._with_conda(build)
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
        return [*map(self._with_provides, conda), *self.wheels.resolve(request)]

    def _provided(self, conda: Sequence[LockedFile]) -> list[Provided]:
        return [distribution for file in conda for distribution in self._provided_by(file)]

    def _with_provides(self, file: LockedFile) -> LockedFile:
        """Records the names that pip knows a conda package by: pytorch provides torch."""
        provides = " ".join(f"{dist.name}=={dist.version}" for dist in self._provided_by(file))
        details = {"build": file.details["build"], **({"provides": provides} if provides else {})}
        return dataclasses.replace(file, details=details)


def python_packages_in(
    file: LockedFile, context: LockContext, layout: PythonLayout
) -> list[Provided]:
    """Reads a conda package that was just resolved, or that a lock has."""
    if not {"needs", "provides"} & file.details.keys():
        return []
    found = provided_by_conda(context.downloaded([file])[0], layout)
    holder = f"conda's {file.name}. Ask for another version of that under `conda`"
    return [dataclasses.replace(each, holder=holder) for each in found]

"""Locks a stack: first its image, then the root of each build."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from fnmatch import fnmatchcase

from verlforge.lockfile import IMAGE_SET, Lock, LockedFile
from verlforge.resolve.apt_root import AptRoot
from verlforge.resolve.conda import CondaResolver
from verlforge.resolve.debs import ESSENTIAL, DebResolver, mirror_to_resolve_with
from verlforge.resolve.supplied import (
    Supplied,
    build_requirements,
    supplied_by_conda,
    supplied_by_recipe,
)
from verlforge.resolve.wheels import WheelRequest, WheelResolver
from verlforge.resolve.workbench import Upgrade, Workbench, report
from verlforge.stack.definition import (
    RECIPE_FILE,
    THIRD_PARTY,
    Definition,
    build_set,
    downloads_set,
)
from verlforge.stack.recipe import Build, Source
from verlforge.unpack.python_layout import PythonLayout

_LAYOUT = PythonLayout()
_IMAGE_DEBS = (*ESSENTIAL, "apt", "ca-certificates", "netbase")
_BUILD_DEBS = (*ESSENTIAL, "g++", "make", "patch")
_PYTHON = (f"python={_LAYOUT.version}", "pip")
# An extension works only beside the very versions of these that it was compiled against.
_BINARY_INTERFACES = ("torch", "triton", "nvidia-*", "cuda-*")


class StackResolver:
    def __init__(
        self,
        definition: Definition,
        previous: Lock,
        upgrade: Upgrade,
        bench: Workbench,
        apt_debs: Sequence[LockedFile],
    ) -> None:
        self._definition = definition
        self._stack = definition.stack
        self._origin = str(definition.stack_file)
        self._bench = bench
        self._kept = Lock({}, {name: upgrade.kept(files) for name, files in previous.sets.items()})
        self._supplied_by = functools.cache(self._read_supplied)

        mirror = mirror_to_resolve_with(bench.settings)
        # The image's set comes last, so that its versions win where a build's differ.
        set_names = sorted(self._kept.sets, key=lambda name: name == IMAGE_SET)
        pins = [deb for name in set_names for deb in self._kept.files(name, "deb")]
        self._debs = DebResolver(AptRoot(bench, apt_debs, mirror), mirror, self._stack.apt, pins)
        self._image_debs = self._debs.resolve([*_IMAGE_DEBS, *self._stack.debs], self._origin)
        glibc = next(deb.version for deb in self._image_debs if deb.name == "libc6").split("-")[0]
        self._conda = CondaResolver(bench.settings, glibc)
        self._wheels = WheelResolver(bench, _LAYOUT, glibc)

    def resolve(self) -> Lock:
        report("Resolving the image")
        conda = self._conda.resolve(
            [*_PYTHON, *self._stack.conda], self._origin, self._kept.files(IMAGE_SET, "conda")
        )
        supplied = self._supplied(conda)
        sources: dict[str, LockedFile] = {}
        builds: dict[str, tuple[Build, str]] = {}
        for folder, recipe in self._definition.recipes.items():
            name, origin = recipe.source.name, str(THIRD_PARTY / folder / RECIPE_FILE)
            builds[name] = (recipe.build, origin)
            if recipe.source.sdist:
                sources[name] = self._source(recipe.source, origin)
                [archive] = self._bench.downloaded([sources[name]])
                supplied.append(supplied_by_recipe(recipe, archive, origin))
            else:
                supplied.append(Supplied(name, recipe.source.version, recipe.requires or []))
        request = WheelRequest(
            self._origin,
            self._stack.wheels,
            supplied,
            self._stack.constraints,
            self._stack.overrides,
            self._stack.exclude,
            self._stack.without_requirements,
            self._kept.files(IMAGE_SET, "wheel", "sdist"),
        )
        from_index = self._wheels.resolve(request)
        conda = [self._with_provides(file) for file in conda]
        sets = {IMAGE_SET: [*self._image_debs, *conda, *from_index, *sources.values()]}

        for sdist in (file for file in from_index if file.kind == "sdist"):
            wheels = build_requirements(self._bench.downloaded([sdist])[0])
            sources[sdist.name] = sdist
            builds[sdist.name] = (Build.model_construct(wheels=wheels), sdist.filename)
        for name, (build, origin) in builds.items():
            report(f"Resolving the build root of {name}")
            root = self._root(build_set(name), build, origin, Lock({}, sets))
            sets[build_set(name)] = [sources[name], *root] if name in sources else root
            if build.downloads:
                sets[downloads_set(name)] = self._downloads(downloads_set(name), build, origin)
        return Lock(self._definition.requested(), sets)

    def _source(self, source: Source, origin: str) -> LockedFile:
        for pin in self._kept.files(IMAGE_SET, "sdist"):
            if (pin.name, pin.version) == (source.name, source.version):
                return pin
        return self._wheels.sdist(source.name, source.version, origin)

    def _downloads(self, set_name: str, build: Build, origin: str) -> list[LockedFile]:
        request = WheelRequest(
            origin,
            build.downloads,
            without_requirements=[release.partition("==")[0] for release in build.downloads],
            preferred=self._kept.files(set_name),
            allow_sdists=False,
        )
        return self._wheels.resolve(request)

    def _root(self, set_name: str, build: Build, origin: str, image: Lock) -> list[LockedFile]:
        debs = self._debs.resolve([*_BUILD_DEBS, *build.debs], origin)
        image_conda = image.files(IMAGE_SET, "conda")
        own_conda = {file.name: file for file in self._kept.files(set_name, "conda")}
        preferred = list((own_conda | {file.name: file for file in image_conda}).values())
        conda = self._conda.resolve([*_PYTHON, *build.conda], origin, preferred, image_conda)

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
            build.wheels,
            self._supplied(conda),
            [*self._stack.constraints, *same_as_image],
            preferred=list(pins.values()),
            allow_sdists=False,
        )
        return [*debs, *map(self._with_provides, conda), *self._wheels.resolve(request)]

    def _supplied(self, conda: Sequence[LockedFile]) -> list[Supplied]:
        return [distribution for file in conda for distribution in self._supplied_by(file)]

    def _read_supplied(self, file: LockedFile) -> list[Supplied]:
        if file.details.get("needs") != "python":
            return []
        return supplied_by_conda(self._bench.downloaded([file])[0], _LAYOUT)

    def _with_provides(self, file: LockedFile) -> LockedFile:
        """Records the names that pip knows a conda package by: pytorch provides torch."""
        provides = " ".join(f"{dist.name}=={dist.version}" for dist in self._supplied_by(file))
        details = {"build": file.details["build"], **({"provides": provides} if provides else {})}
        return dataclasses.replace(file, details=details)

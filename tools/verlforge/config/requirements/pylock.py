"""Reads pylock.toml, the standard lock file of PEP 751."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.pylock import Package, Pylock, PylockSelectError, PylockValidationError
from packaging.utils import canonicalize_name, parse_wheel_filename

from verlforge.config.requirements import choices, entries, files, locked, target
from verlforge.config.requirements.model import Requirements, combined
from verlforge.config.requirements.toml_file import TomlFile
from verlforge.core.errors import UserError
from verlforge.core.urls import for_log


def read_pylock(
    path: Path, extras: Sequence[str], groups: Sequence[str], python: str
) -> Requirements:
    toml = TomlFile(files.read_text(path, str(path)), str(path))
    try:
        lock = Pylock.from_dict(toml.data)
    except PylockValidationError as error:
        raise _invalid(toml, error, "write it again with the tool that made it.") from None
    target.check_python(str(lock.requires_python or ""), python, toml.origin("requires-python"))
    extras = choices.chosen("extra", extras, lock.extras or (), toml.origin("extras"))
    default = lock.default_groups or ()
    offered = {canonicalize_name(group) for group in [*(lock.dependency_groups or ()), *default]}
    groups = choices.chosen("group", groups, offered, toml.origin("dependency-groups"))
    # Only the resolver knows the image's glibc, so it is left to choose among the wheels.
    wheels = (wheel for package in lock.packages for wheel in package.wheels or ())
    selection = dataclasses.replace(lock, requires_python=None).select(
        environment=target.environment(python),
        tags=list({tag for wheel in wheels for tag in parse_wheel_filename(wheel.filename)[3]}),
        extras=extras,
        dependency_groups=[*default, *groups],
    )
    try:
        packages = [package for package, _ in selection]
    except (PylockSelectError, UndefinedComparison, UndefinedEnvironmentName) as error:
        fix = f"write it again for Python {python} on x86-64 Linux, or choose other extras."
        raise _invalid(toml, error, fix) from None
    origins = dict(zip(map(id, lock.packages), toml.origins_of_tables("packages"), strict=True))
    # The file does not say whether its author overrode any requirement, so none is followed.
    complete = Requirements(without_requirements=[package.name for package in packages])
    return combined([*(_pin(p, path.parent, origins[id(p)]) for p in packages), complete])


def _pin(package: Package, folder: Path, origin: str) -> Requirements:
    if directory := package.directory:
        path = folder / directory.path / (directory.subdirectory or "")
        return locked.from_folder(package.name, path, origin)
    if vcs := package.vcs:
        if vcs.type != "git" or not vcs.url:
            raise UserError(
                f"{origin}: {package.name} is not in a git repository that has a URL.",
                "take it from such a repository or from an index, and write the lock again.",
            )
        url = entries.git_url(vcs.url, vcs.commit_id, vcs.subdirectory)
        return locked.from_url(package.name, url, origin)
    listed = [each for each in (package.archive, package.sdist, *(package.wheels or ())) if each]
    if not any(each.url and not each.url.startswith("file:") for each in listed):
        raise entries.local_archive(str(listed[0].path or listed[0].url), origin)
    if package.archive:
        found = locked.from_url(package.name, str(package.archive.url), origin)
    else:
        found = locked.from_index(package.name, _version(package), package.index, origin)
    hashes = [f"sha256:{f.hashes['sha256']}" if "sha256" in f.hashes else None for f in listed]
    return locked.with_hashes(found, hashes, origin)


def _version(package: Package) -> str | None:
    if not package.version and package.wheels:
        return str(parse_wheel_filename(package.wheels[0].filename)[1])
    return str(package.version) if package.version else None


def _invalid(toml: TomlFile, error: Exception, fix: str) -> UserError:
    origin = f"{toml.name}:1"
    if found := re.search(r"packages\[(\d+)\]", str(error)):
        origin = toml.origins_of_tables("packages")[int(found[1])]
    cause = for_log(str(error).replace("in provided environment ", ""))
    return UserError(f"{origin}: this lock cannot be used: {cause}.", fix)

"""Says how one lock differs from another."""

from collections.abc import Iterator

from verlforge.core.lockfile import Lock, LockedFile


def describe_changes(old: Lock, new: Lock) -> Iterator[str]:
    for set_name in sorted({*old.sets, *new.sets}):
        before, after = _by_package(old, set_name), _by_package(new, set_name)
        packages = sorted({*before, *after})
        described = (_describe(name, before.get(name), after.get(name)) for name in packages)
        if lines := list(filter(None, described)):
            yield f"{set_name}:"
            yield from lines


def _by_package(lock: Lock, set_name: str) -> dict[str, LockedFile]:
    return {f"{file.kind} {file.name}": file for file in lock.files(set_name)}


def _describe(package: str, before: LockedFile | None, after: LockedFile | None) -> str | None:
    if before is None:
        return f"  + {package} {after.version}" if after else None
    if after is None:
        return f"  - {package} {before.version}"
    if before.version != after.version:
        return f"  ~ {package} {before.version} -> {after.version}"
    if before.filename != after.filename:
        return f"  ~ {package} {before.filename} -> {after.filename}"
    if before.sha256 != after.sha256:
        return f"  ~ {package} SHA-256 {before.sha256} -> {after.sha256}"
    return None

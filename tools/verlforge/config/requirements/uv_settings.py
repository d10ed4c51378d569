"""Applies the settings of `[tool.uv]` that change how a project's dependencies are resolved."""

from collections.abc import Collection, Iterator

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from verlforge.config.requirements import choices, entries, target
from verlforge.config.requirements.model import Requirements, combined
from verlforge.config.requirements.pyproject_file import PyprojectFile
from verlforge.config.requirements.uv_sources import Sources
from verlforge.core.errors import UserError

# A uv.lock records the outcome of each of these.
_REFUSED = (
    "exclude-newer",
    "exclude-newer-package",
    "find-links",
    "no-index",
    "no-sources-package",
    "prerelease",
    "prerelease-package",
    "resolution",
)
_DEFAULTS = ("highest", "if-necessary", "if-necessary-or-explicit")


def apply_uv_settings(
    direct: Requirements, sources: Sources, extras: Collection[str], optional: Collection[str]
) -> Requirements:
    """`optional` names the packages of all extras and groups, whether they are chosen or not."""
    root = sources.root
    for key in _REFUSED:
        if (value := (root.uv.model_extra or {}).get(key)) and value not in _DEFAULTS:
            raise _needs_a_lock(root.toml.origin("uv", key), f"`{key}`")
    names = {Requirement(line.text).name for line in direct.wheels}
    stated = combined(_stated_metadata(sources, names, optional))
    excluded = [each.name for each, _ in _listed(root, "exclude-dependencies")]
    limits = _limits(sources, extras, names)
    return combined([direct, stated, *limits, Requirements(exclude=excluded)])


def _listed(root: PyprojectFile, key: str) -> Iterator[tuple[Requirement, str]]:
    for text in getattr(root.uv, key.replace("-", "_")):
        if not isinstance(text, str):
            raise _needs_a_lock(root.toml.origin("uv", key), f"a table in `{key}`")
        origin = root.toml.origin("uv", key, value=text)
        yield entries.parsed(text, origin), origin


def _limits(
    sources: Sources, extras: Collection[str], direct: Collection[str]
) -> Iterator[Requirements]:
    overridden: dict[str, bool] = {}
    for key in ("constraint-dependencies", "override-dependencies"):
        for requirement, origin in _listed(sources.root, key):
            name, is_override = requirement.name, key.startswith("override")
            applies = target.applies(requirement.marker, sources.python, origin, extras)
            if is_override:
                overridden[name] = applies or overridden.get(name, False)
            if not applies:
                continue
            line, located = entries.limit(requirement, origin), sources.locate(requirement, origin)
            if name not in direct and (located.projects or Requirement(located.wheels[0].text).url):
                raise entries.url_in_limit(name, origin)
            yield Requirements(
                overrides=[line] if is_override else [],
                constraints=[] if is_override else [line],
                indexes=located.indexes,
                index_of=located.index_of,
            )
    # An override replaces a requirement even where its marker is false, which drops the package.
    yield Requirements(exclude=[name for name, applies in overridden.items() if not applies])


def _stated_metadata(
    sources: Sources, direct: Collection[str], optional: Collection[str]
) -> Iterator[Requirements]:
    """Yields the requirements that the file states in the place of a package's own."""
    toml, stated = sources.root.toml, sources.root.uv.dependency_metadata
    names = [canonicalize_name(each.name) for each in stated]
    for name, metadata in zip(names, stated, strict=True):
        if name in optional and name not in direct:
            continue
        origin = toml.origin("dependency-metadata", value=metadata.name)
        if names.count(name) > 1 or (metadata.requires_dist and name not in direct):
            raise _needs_a_lock(origin, f"`dependency-metadata` for {name}")
        yield Requirements(without_requirements=[name])
        for text in metadata.requires_dist:
            origin = toml.origin("dependency-metadata", value=text)
            requirement = entries.parsed(text, origin)
            if "extra" in str(requirement.marker):
                raise _needs_a_lock(origin, "an extra in `dependency-metadata`")
            if target.applies(requirement.marker, sources.python, origin):
                yield sources.locate(requirement, origin)


def check_conflicts(file: PyprojectFile, extras: Collection[str], groups: Collection[str]) -> None:
    for items in file.uv.conflicts:
        active = [
            item.extra or item.group or ""
            for item in items
            if canonicalize_name(item.package or file.name or "") == file.name
            and (
                canonicalize_name(item.extra or "") in extras
                or canonicalize_name(item.group or "") in groups
            )
        ]
        if len(active) > 1:
            raise choices.conflict(active, file.toml.origin("uv", "conflicts"))


def _needs_a_lock(origin: str, what: str) -> UserError:
    return UserError(
        f"{origin}: {what} can be followed only by uv itself.",
        "run `uv lock`, and name uv.lock under `requirements` instead of this file.",
    )

"""Gathers what an image asks of the Python indexes, from its stack and the files that it names."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name

from verlforge.config.definition import Definition
from verlforge.config.native import extras_in
from verlforge.config.removal import name_in
from verlforge.config.requirements.model import Line, Requirements
from verlforge.core.errors import UserError, report
from verlforge.core.failures import Failures
from verlforge.core.lockfile import IMAGE_SET, Lock
from verlforge.lock.direct import DirectSources, Needs
from verlforge.lock.native import NativePackage
from verlforge.lock.provided import Provided
from verlforge.lock.wheels import WheelRequest


def image_request(
    definition: Definition,
    from_conda: Sequence[Provided],
    native: Sequence[NativePackage],
    direct: DirectSources,
    kept: Lock,
) -> WheelRequest:
    stack, origin = definition.stack, str(definition.stack_file)
    listed = definition.requirements
    everything = sum((project.requirements for project in definition.projects.values()), listed)
    failures = Failures()
    failures.attempt(_check_indexes, definition, everything, direct.default_index)
    exclude = [*stack.exclude, *everything.exclude]
    overrides = _overrides(stack.overrides, everything.overrides)
    alone = [*stack.without_requirements, *everything.without_requirements]
    needs = Needs(
        extras_in([*stack.wheels, *(line.text for line in everything.wheels)]),
        set(map(name_in, [*exclude, *overrides])),
        set(map(name_in, alone)),
    )
    lines = [*(Line(text, origin) for text in stack.wheels), *listed.wheels]
    wheels, built = [], []
    for line in lines:
        with failures.noted():
            wheels.append(direct.pinned(line.text, line.origin, needs))
    for each in native:
        if each.provided:
            with failures.noted():
                built.append(direct.with_pinned_requirements(each.provided, each.origin, needs))
    failures.raise_all()
    _warn_of_idle_exclusions(definition, from_conda)
    return WheelRequest(
        origin,
        wheels,
        [*from_conda, *built],
        [*stack.constraints, *(line.text for line in everything.constraints)],
        overrides,
        [name for name in exclude if canonicalize_name(name) not in {p.name for p in built}],
        alone,
        kept.files(IMAGE_SET, "wheel", "sdist"),
        hashes=everything.hashes,
        offered=[project.provided for project in direct.git.values()],
        written_at={
            name_in(line.text): line.origin for line in [*listed.constraints, *listed.wheels]
        },
    )


def _overrides(of_stack: Sequence[str], of_files: Sequence[Line]) -> list[str]:
    """A stack's own override wins over that of a file."""
    taken = set(map(name_in, of_stack))
    return [*of_stack, *(line.text for line in of_files if name_in(line.text) not in taken)]


def _check_indexes(definition: Definition, asked: Requirements, default: str) -> None:
    """A file that was written behind a mirror of PyPI names that mirror, which needs no entry."""
    declared = {_location(index.url): index for index in definition.stack.indexes.values()}
    for line in asked.indexes:
        if _location(line.text) not in (*declared, _location(default)):
            raise UserError(
                f"{line.origin} names the index {line.text}, and {definition.stack_file} does not "
                "say which packages come from it.",
                f'add `indexes: {{NAME: {{url: "{line.text}", packages: [PATTERN]}}}}` to the '
                "stack, as docs/indexes.md shows.",
            )
    for name, line in asked.index_of.items():
        if (index := declared.get(_location(line.text))) and not index.pattern_for(name):
            raise UserError(
                f"{line.origin} takes {name} from {line.text}, and {definition.stack_file} would "
                "take it from another index.",
                f"add {name} to that index's `packages` under `indexes`.",
            )


def _location(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.netloc.rpartition("@")[2].lower(), parts.path.rstrip("/")


def _warn_of_idle_exclusions(definition: Definition, from_conda: Sequence[Provided]) -> None:
    own, where = definition.own, definition.location.position_of
    for name in map(canonicalize_name, own.exclude):
        if any(each.name == name for each in from_conda):
            report(
                f"warning: {where('exclude')}: exclude: {name} stays in the image, because conda "
                "brings it. Only what other packages require of it is ignored."
            )
    excluded = set(map(canonicalize_name, definition.stack.exclude))
    for name in sorted(excluded.intersection(map(name_in, own.wheels))):
        report(f"warning: {where('wheels')}: wheels: {name} is left out, because of `exclude`.")


def check_removed(definition: Definition, lock: Lock) -> None:
    for file in lock.files(IMAGE_SET):
        if where := definition.removed.get(canonicalize_name(file.name)):
            why = f"`tools/bazel run //tools:why -- {definition.name} {file.name}`"
            fix = f"remove the packages that require it too, or keep it. {why} names them."
            if file.kind in ("wheel", "sdist"):
                fix = (
                    "also list it under `exclude` to leave it out anyway, or under `wheels` to "
                    "take it from the index."
                )
            raise UserError(
                f"{where}: {file.name} would still be in the image, because the system or another "
                "package requires it.",
                fix,
            )

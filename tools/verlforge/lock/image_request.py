"""Gathers what an image asks of the Python indexes, from its stack and the files that it names."""

from collections.abc import Sequence

from packaging.utils import canonicalize_name

from verlforge.config.definition import Definition
from verlforge.config.removal import name_in
from verlforge.config.requirements.model import Line
from verlforge.core.errors import UserError, report
from verlforge.core.lockfile import IMAGE_SET, Lock
from verlforge.lock.direct import DirectSources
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
    _check_indexes(definition, everything.indexes)
    lines = [*(Line(text, origin) for text in stack.wheels), *listed.wheels]
    wheels = [text for line in lines for text in direct.pinned([line.text], line.origin)]
    built = [direct.with_pinned_requirements(p.provided, p.origin) for p in native if p.provided]
    exclude = [*stack.exclude, *everything.exclude]
    _warn_of_idle_exclusions(definition, from_conda)
    return WheelRequest(
        origin,
        wheels,
        [*from_conda, *built],
        [*stack.constraints, *(line.text for line in everything.constraints)],
        _overrides(stack.overrides, everything.overrides),
        [name for name in exclude if canonicalize_name(name) not in {p.name for p in built}],
        [*stack.without_requirements, *everything.without_requirements],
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


def _check_indexes(definition: Definition, named: Sequence[Line]) -> None:
    declared = {index.url.rstrip("/") for index in definition.stack.indexes.values()}
    for line in named:
        if line.text.rstrip("/") not in declared:
            raise UserError(
                f"{line.origin} names the index {line.text}, and {definition.stack_file} does not "
                "say which packages come from it.",
                f'add `indexes: {{NAME: {{url: "{line.text}", packages: [PATTERN]}}}}` to the '
                "stack, as docs/indexes.md shows.",
            )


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

"""Decides markers for an image: CPython on x86-64 Linux, whatever this machine is."""

import functools
from collections.abc import Collection

from packaging.markers import (
    Environment,
    InvalidMarker,
    Marker,
    UndefinedComparison,
    UndefinedEnvironmentName,
)
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from verlforge.core.errors import UserError

# The patch release is not known before locking, which picks the newest one.
_NEWEST_PATCH = 99
# A uv.lock repeats a few long markers thousands of times.
_parsed = functools.cache(Marker)


def environment(python: str) -> Environment:
    return {
        "implementation_name": "cpython",
        "implementation_version": f"{python}.{_NEWEST_PATCH}",
        "os_name": "posix",
        "platform_machine": "x86_64",
        "platform_python_implementation": "CPython",
        "platform_release": "",
        "platform_system": "Linux",
        "platform_version": "",
        "python_full_version": f"{python}.{_NEWEST_PATCH}",
        "python_version": python,
        "sys_platform": "linux",
    }


def applies(
    marker: Marker | str | None, python: str, origin: str, extras: Collection[str] = ()
) -> bool:
    try:
        return not marker or _evaluate(str(marker), python, frozenset(extras))
    except (InvalidMarker, UndefinedComparison, UndefinedEnvironmentName):
        raise UserError(
            f"{origin}: the marker {str(marker)!r} cannot be evaluated.",
            'compare a variable with a quoted value, as in python_version >= "3.11".',
        ) from None


@functools.cache
def _evaluate(marker: str, python: str, extras: frozenset[str]) -> bool:
    values = {name: str(value) for name, value in environment(python).items()}
    return _parsed(marker).evaluate({**values, "extra": extras})


def check_python(required: str | None, python: str, origin: str) -> None:
    """Checks a `requires-python`. Any patch release of the image's Python may satisfy it."""
    try:
        allowed = SpecifierSet(required or "")
    except InvalidSpecifier:
        raise UserError(
            f"{origin}: {required!r} is not a range of versions.",
            'write it like requires-python = ">=3.10".',
        ) from None
    if not any(f"{python}.{patch}" in allowed for patch in range(_NEWEST_PATCH + 1)):
        raise UserError(
            f"{origin}: this requires Python {required}, but the image has Python {python}.",
            "set the stack's `python` to such a version, or widen the project's `requires-python`.",
        )

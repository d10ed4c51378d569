"""Checks the extras and groups that a stack chooses from a file."""

from collections.abc import Collection, Iterable

from packaging.utils import canonicalize_name

from verlforge.core.errors import UserError


def chosen(kind: str, wanted: Iterable[str], offered: Collection[str], origin: str) -> list[str]:
    """Returns the canonical names. `kind` is "extra" or "group"."""
    names = sorted({canonicalize_name(name) for name in wanted})
    for name in names:
        if name not in offered:
            raise UserError(
                f"{origin}: there is no {kind} named {name!r}.",
                f"choose from {', '.join(sorted(offered))}."
                if offered
                else f"do not ask for it. The file has no {kind}s.",
            )
    return list(names)


def conflict(names: Iterable[str], origin: str) -> UserError:
    return UserError(
        f"{origin}: {' and '.join(sorted(names))} are declared to conflict.",
        "choose only one of them under the stack's `requirements`.",
    )

"""Expands ${NAME} and $NAME in a stack's and a recipe's settings."""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from verlforge.archive.entry import MalformedPackageError, relative_path
from verlforge.archive.python_layout import PythonLayout
from verlforge.core.errors import UserError

MAX_VALUE_BYTES = 100_000
"""Linux starts no program with a variable of over 128 KiB."""


def built_in_variables(architectures: Sequence[str], layout: PythonLayout) -> dict[str, str]:
    numbers = [re.sub("^(sm_|gfx)", "", name) for name in architectures]
    return {
        "ARCHITECTURES": ";".join(architectures),
        "ARCHITECTURE_NUMBERS": ";".join(numbers),
        "ARCHITECTURE_VERSIONS": ";".join(re.sub(r"(\d[af]?)$", r".\1", n) for n in numbers),
        "PYTHON_PREFIX": f"/{layout.prefix}",
        "SITE_PACKAGES": f"/{layout.site_packages}",
    }


def expand(text: str, variables: Mapping[str, str], where: object, bare: bool = False) -> str:
    """`$${NAME}` gives a literal `${NAME}`. Any other dollar sign is kept.

    With `bare`, `$NAME` and `$$NAME` work in the same way if NAME is one of the variables.
    """
    size = len(text)

    def value(match: re.Match[str]) -> str:
        nonlocal size
        name = match[2] or match[3]
        if match[3] and not (bare and name in variables):
            return match[0]
        if match[1]:
            return match[0][1:]
        if name not in variables:
            raise UserError(
                f"{where}: '{text}' uses ${{{name}}}, which is not set.",
                f"set it on an earlier line, use one of {', '.join(sorted(variables))}, "
                f"or write $${{{name}}} to keep it as it is.",
            )
        if (size := size + len(variables[name].encode())) > MAX_VALUE_BYTES:
            raise UserError(
                f"{where}: with its variables, the value has over {MAX_VALUE_BYTES:,} bytes.",
                "shorten it, or put the text into a file.",
            )
        return variables[name]

    return re.sub(r"(\$?)\$(?:\{(\w+)\}|([A-Za-z_][A-Za-z0-9_]*))", value, text)


def expand_path(text: str, variables: Mapping[str, str], where: str) -> str:
    """Checks a path of the image again, since a variable may be empty or no path at all."""
    if not (path := expand(text, variables, where)).startswith("/"):
        raise UserError(
            f"{where}: '{text}' becomes '{path}', which is not an absolute path.",
            "start it with /, ${PYTHON_PREFIX} or ${SITE_PACKAGES}.",
        )
    try:
        if ".." in path.split("/") or "/.wh." in path:
            raise MalformedPackageError(f"no layer can hold the path {path}")
        return posixpath.join("/", relative_path(path))
    except MalformedPackageError as error:
        raise UserError(f"{where}: {error}.", "choose another path.") from None


def extended(
    env: Mapping[str, str],
    more: Mapping[str, str],
    built_in: Mapping[str, str],
    where: Path | str | Callable[[str], str],
) -> dict[str, str]:
    """Adds `more` to `env` in order, so that each value can use the ones before it.

    `where` may be a function of the variable's name.
    """
    result, known = dict(env), {**env, **built_in}
    for name, text in more.items():
        if "$" in text:
            text = expand(text, known, where(name) if callable(where) else where, bare=True)  # noqa: PLW2901
        result[name], known[name] = text, built_in.get(name, text)
    return result

"""Expands ${NAME} in a stack's and a recipe's settings."""

import re
from collections.abc import Mapping, Sequence

from verlforge.archive.python_layout import PythonLayout
from verlforge.core.errors import UserError


def built_in_variables(architectures: Sequence[str], layout: PythonLayout) -> dict[str, str]:
    numbers = [re.sub("^(sm_|gfx)", "", name) for name in architectures]
    return {
        "ARCHITECTURES": ";".join(architectures),
        "ARCHITECTURE_NUMBERS": ";".join(numbers),
        "ARCHITECTURE_VERSIONS": ";".join(re.sub(r"(\d[af]?)$", r".\1", n) for n in numbers),
        "PYTHON_PREFIX": f"/{layout.prefix}",
        "SITE_PACKAGES": f"/{layout.site_packages}",
    }


def expand(text: str, variables: Mapping[str, str], where: object) -> str:
    """`$${NAME}` gives a literal `${NAME}`. Any other dollar sign is kept."""

    def value(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        if match[2] not in variables:
            raise UserError(
                f"{where}: '{text}' uses ${{{match[2]}}}, which is not set.",
                f"set it on an earlier line, use one of {', '.join(sorted(variables))}, "
                f"or write $${{{match[2]}}} to keep it as it is.",
            )
        return variables[match[2]]

    return re.sub(r"(\$?)\$\{(\w+)\}", value, text)


def extended(
    env: Mapping[str, str], more: Mapping[str, str], built_in: Mapping[str, str], where: object
) -> dict[str, str]:
    """Adds `more` to `env` in order, so that each value can use the ones before it."""
    result = dict(env)
    for name, text in more.items():
        result[name] = expand(text, {**result, **built_in}, where)
    return result

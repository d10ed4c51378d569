"""Applies verl_config.yml's `env_vars`."""

import re
from collections.abc import Iterable, Mapping

_REFERENCE = re.compile(r"\$(\w+)|\$\{(\w+)\}", re.ASCII)


def apply_env_vars(env: Mapping[str, str], assignments: Iterable[str]) -> dict[str, str]:
    """Applies each NAME=VALUE in turn, stripping outer double quotes and expanding $NAME."""
    result = dict(env)
    for assignment in assignments:
        name, _, text = assignment.partition("=")
        name = name.strip()
        result[name] = _expanded(text.strip('"'), result, name.endswith(("PATH", "DIRS")))
    return result


def _expanded(text: str, env: Mapping[str, str], is_search_path: bool) -> str:
    elements = []
    for element in text.split(":"):
        value = _REFERENCE.sub(lambda match: env.get(match[1] or match[2], ""), element)
        has_gap = any(not env.get(bare or braced) for bare, braced in _REFERENCE.findall(element))
        # An empty element means the working directory, and $UNSET/lib would become /lib.
        if not (has_gap and (is_search_path or not value)):
            elements.append(value)
    return ":".join(elements)

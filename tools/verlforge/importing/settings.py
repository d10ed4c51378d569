"""Turns an image's variables, labels and other settings into keys of a stack."""

import re
from collections.abc import Collection, Mapping

from verlforge.archive.python_layout import PythonLayout
from verlforge.importing.draft import Draft, Kind
from verlforge.importing.secrets import HIDDEN, holds_secret, is_secret, without_login
from verlforge.plan.variables import built_in_variables

SECRET_FIX = (
    "It holds a password or a token, so it is left out. Give that to the container when it starts."
)
HEALTHCHECK_FIX = (
    "An OCI image has no health check. Give the command to whatever starts the container, as a "
    "Kubernetes probe or with `docker run --health-cmd`."
)


def literal(text: str, variables: Collection[str] | None = None) -> str:
    """Keeps a stack from expanding `${NAME}`, and in `env` also `$NAME` of one of `variables`."""
    known = () if variables is None else {*variables, *built_in_variables([], PythonLayout())}

    def doubled(found: re.Match[str]) -> str:
        return "$" * (not found[1] or found[1] in known) + found[0]

    return re.sub(r"\$(?:\{\w+\}|([A-Za-z_][A-Za-z0-9_]*))", doubled, text)


def public(draft: Draft, origin: str, name: str, value: str) -> str | None:
    """Returns a variable's or a label's value without credentials, or None if it is one."""
    plain = without_login(value)
    if is_secret(name, value) or HIDDEN in plain or holds_secret(plain):
        draft.note(Kind.TO_DO, origin, name, SECRET_FIX)
        return None
    if plain != value:
        advice = "The credentials in its URL are left out. Give the container a ~/.netrc instead."
        draft.note(Kind.DIFFERS, origin, name, advice)
    return plain


def stack_env(
    draft: Draft, env: Mapping[str, str], origins: Mapping[str, str], inherited: Mapping[str, str]
) -> dict[str, str]:
    """`origins` says which variables to take, and where each was set."""
    found: dict[str, str] = {}
    search_paths = ["PATH", *(name for name in inherited if name.endswith("PATH"))]
    for name, origin in origins.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            advice = "A stack cannot set a variable of this name. Set it when the container starts."
            draft.note(Kind.TO_DO, origin, name, advice)
        elif (value := public(draft, origin, name, env[name])) is not None:
            text = literal(value, [*search_paths, *found])
            found[name] = _on_top_of(name, text, inherited.get(name, ""))
    return found


def _on_top_of(name: str, value: str, inherited: str) -> str:
    """A search path refers to the inherited one, to which a stack adds its Python's folder."""
    before, found, after = f":{value}:".partition(f":{inherited}:")
    if not (name.endswith("PATH") and inherited and found):
        return value
    return f"{before}:${{{name}}}:{after}"[1:-1]

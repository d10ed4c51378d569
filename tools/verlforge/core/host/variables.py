"""Reads environment variables that need more than a look-up."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from pathlib import Path

from verlforge.core.errors import UserError


def config_home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("XDG_CONFIG_HOME") or Path(environ.get("HOME", "/"), ".config"))


def pairs_in(environ: Mapping[str, str], variable: str, form: str) -> dict[str, str]:
    """Splits a variable into KEY=VALUE words as a shell would. Errors never show its text."""
    fix = f"write {form} pairs with spaces between them, and quotes around one that holds a space."
    try:
        words = shlex.split(environ.get(variable, ""))
    except ValueError as error:
        raise UserError(f"{variable} cannot be read: {error}.", fix) from error
    pairs = {}
    for number, word in enumerate(words, 1):
        key, _, value = word.partition("=")
        if not (key and value):
            raise UserError(f"word {number} of {variable} is not {form}.", fix)
        pairs[key] = value
    return pairs

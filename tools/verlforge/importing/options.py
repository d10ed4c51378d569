"""Separates a command's options from its other arguments."""

from collections.abc import Collection, Mapping, Sequence


class UntranslatableError(Exception):
    """A line has no counterpart in a stack. The text says why, and what to do."""


def split_options(
    words: Sequence[str], with_value: Collection[str], long_names: Mapping[str, str]
) -> tuple[list[tuple[str, str]], list[str]]:
    """Unlike getopt, this accepts options that it does not know, so that each can be reported."""
    options, rest, pending = [], [], list(reversed(words))
    while pending:
        word = pending.pop()
        if not word.startswith("-") or word == "-":
            rest.append(word)
            continue
        is_long = word.startswith("--")
        name, value = word.partition("=")[::2] if is_long else (word[:2], word[2:])
        name = long_names.get(name, name)
        if name in with_value and not value and pending and not word.endswith("="):
            value = pending.pop()
        elif name not in with_value and not is_long and value:
            pending.append(f"-{value}")
            value = ""
        options.append((name, value))
    return options, rest

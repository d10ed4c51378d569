"""Picks the stages of a Dockerfile that make the target's image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from verlforge.core.errors import UserError
from verlforge.importing.instructions import Instruction
from verlforge.importing.words import Words

_PLATFORM = {"PLATFORM": "linux/amd64", "OS": "linux", "ARCH": "amd64", "VARIANT": ""}


@dataclass
class Section:
    """One FROM, and the instructions up to the next."""

    start: Instruction
    image: str
    name: str
    platform: str
    instructions: list[Instruction] = field(default_factory=list)


def invalid(instruction: Instruction, error: Exception) -> UserError:
    return UserError(
        f"{instruction.origin}: this {instruction.name} cannot be read: {error}.",
        "correct the line, so that `docker build` accepts it too.",
    )


def declare(
    instruction: Instruction, words: Words, given: Mapping[str, str]
) -> dict[str, str | None]:
    """Returns the values that an ARG line gives. It has none for an argument with no default."""
    found: dict[str, str | None] = {}
    for word in words.unexpanded(instruction.value):
        name, equals, default = word.partition("=")
        found[name] = given.get(name, words.one(default) if equals else None)
    return found


def sections_of(
    instructions: Sequence[Instruction], given: Mapping[str, str]
) -> tuple[dict[str, str], list[Section]]:
    """Also returns the arguments that come before the first FROM."""
    arguments = {
        side + key: value for side in ("BUILD", "TARGET") for key, value in _PLATFORM.items()
    }
    sections: list[Section] = []
    for instruction in instructions:
        words = Words(arguments, instruction.escape)
        try:
            if instruction.name == "FROM":
                sections.append(_section(instruction, words))
            elif sections:
                sections[-1].instructions.append(instruction)
            elif instruction.name == "ARG":
                found = declare(instruction, words, given)
                arguments |= {name: value for name, value in found.items() if value is not None}
            else:
                raise ValueError("only ARG may come before the first FROM")
        except (ValueError, RecursionError) as error:
            raise invalid(instruction, error) from error
    return arguments, sections


def _section(instruction: Instruction, words: Words) -> Section:
    image, *rest = map(words.one, words.unexpanded(instruction.value))
    if rest and (len(rest) != 2 or rest[0].lower() != "as"):
        raise ValueError("it is not FROM IMAGE or FROM IMAGE AS NAME")
    platform = "".join(words.one(flag).partition("=")[2] for flag in instruction.flags)
    return Section(instruction, image, "".join(rest[1:]).lower(), platform)


def chain_to(target: str, sections: Sequence[Section], file: str) -> list[Section]:
    """Returns the target's stage, preceded by the stages that it starts from."""
    if not sections:
        raise UserError(f"{file} has no FROM.", "name a Dockerfile, or add its FROM line.")
    if not (named := [each for each in sections if not target or each.name == target.lower()]):
        names = ", ".join(each.name for each in sections if each.name)
        raise UserError(
            f"{file} has no stage named {target}.",
            f"choose one of {names}." if names else "leave out --target.",
        )
    chain = named[-1:]
    for section in reversed(sections[: sections.index(chain[0])]):
        if section.name and section.name == chain[0].image.lower():
            chain.insert(0, section)
    return chain

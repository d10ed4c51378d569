"""The values of the keys that stand for a Dockerfile's COPY, RUN, USER, EXPOSE and STOPSIGNAL."""

import re
import signal
from typing import Annotated, Any

from pydantic import AfterValidator, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from verlforge.config.fields import ImagePath, Variable, matching
from verlforge.config.ignore_patterns import checked_pattern
from verlforge.config.source_paths import SourcePathOrLabel
from verlforge.config.yaml_file import Model

_ACCOUNT = r"(\d{1,10}|(?!\d+(:|$))\w[\w.-]{0,63}\$?)"
_LARGEST_ID = 2**31 - 1


def _user(text: str) -> str:
    if not re.fullmatch(f"{_ACCOUNT}(:{_ACCOUNT})?", text, re.ASCII):
        raise ValueError(f"{text!a} is not NAME, UID, NAME:GROUP or UID:GID")
    if any(part.isdecimal() and int(part) > _LARGEST_ID for part in text.split(":")):
        raise ValueError(f"'{text}' is above {_LARGEST_ID}, the largest number of a user or group")
    return text


def _port(text: str) -> str:
    match = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?(?:/(tcp|udp|sctp))?", text.lower())
    if not (match and 0 < int(match[1]) <= int(match[2] or match[1]) < 1 << 16):
        raise ValueError(f"{text!a} is not a port such as 8265, 53/udp or 8000-8010")
    return text


def _signal(text: str) -> str:
    name = text.upper().removeprefix("SIG")
    is_numbered = re.fullmatch(r"[1-9]|[1-5][0-9]|6[0-4]|RT(MIN\+|MAX-)([1-9]|1[0-5])", name)
    if not (is_numbered or f"SIG{name}" in signal.Signals.__members__):
        raise ValueError(f"{text!a} is not a signal such as SIGINT or 2")
    return text


def _keeping_the_slash(text: Any, validate: ValidatorFunctionWrapHandler) -> str:
    path: str = validate(text)
    return f"{path.rstrip('/')}/" if text.endswith(("/", "/.")) else path


User = Annotated[str, AfterValidator(_user)]
Port = Annotated[str, AfterValidator(_port)]
Signal = Annotated[str, AfterValidator(_signal)]
Destination = Annotated[ImagePath, WrapValidator(_keeping_the_slash)]
"""A slash at its end says that it is a folder."""
StampedText = Annotated[
    str, matching(r"(?s).*\{[A-Z_][A-Z0-9_]*\}.*", "a text with a key such as {STABLE_GIT_COMMIT}")
]


class Copy(Model):
    source: SourcePathOrLabel
    mode: Annotated[str, matching("0?[0-7]{3,4}", "an octal mode such as 755")] | None = None
    owner: User | None = None
    exclude: list[Annotated[str, AfterValidator(checked_pattern)]] = []

    @model_validator(mode="before")
    @classmethod
    def _from_a_bare_source(cls, data: Any) -> Any:
        return {"source": data} if isinstance(data, str) else data


def _command(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Gives one message, where a union would give one for each of its types."""
    words = value if isinstance(value, list) else [value]
    if not (words and all(isinstance(word, str) for word in words) and words[0].strip()):
        raise ValueError("expected a shell command, or a list of words that starts with a program")
    return validate(value)


class Step(Model):
    command: Annotated[str | list[str], WrapValidator(_command)]
    """A text is run by /bin/sh, and a list of words with no shell."""
    user: User | None = None
    workdir: ImagePath | None = None
    env: dict[Variable, str] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_a_bare_command(cls, data: Any) -> Any:
        if isinstance(data, dict) and any(" " in key for key in data):
            raise ValueError("YAML takes a colon and a space for a key; put the command in quotes")
        return {"command": data} if isinstance(data, str | list) else data

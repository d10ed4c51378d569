"""Reads a TOML file, and finds the line of a value in it."""

import json
import re
import tomllib
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from verlforge.core.errors import UserError


class Table(BaseModel):
    """A table of another tool's file. Only the keys that matter here are declared."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"), defer_build=True, frozen=True
    )


class TomlFile:
    def __init__(self, text: str, name: str) -> None:
        self.name = name
        text = text.removeprefix("\ufeff")
        try:
            self.data: dict[str, Any] = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            place = re.search(r"at line (\d+)", str(error))
            line = place[1] if place else text.rstrip().count("\n") + 1
            raise UserError(
                f"{name}:{line}: not valid TOML: {error}.",
                "correct that line. If a tool wrote the file, let it write the file again.",
            ) from None
        self._text = re.sub(r"(?m)^[ \t]*#.*", "", text)

    def as_model[T: Table](self, model: type[T], fix: str) -> T:
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            first = error.errors()[0]
            # pydantic also puts the names of a union's types into the location.
            keys = [k for k in first["loc"] if re.fullmatch(r"(?!str$)[a-z][\w.-]*", str(k))]
            cause = _CAUSES.get(first["type"], "has a value that is not allowed there")
            names = [str(key) for key in keys]
            raise UserError(f"{self.origin(*names)}: `{'.'.join(names)}` {cause}.", fix) from None

    def origin(self, *keys: str, value: str = "") -> str:
        """Gives FILE:LINE of the last of the keys, or of a string after it.

        tomllib keeps no lines, so this searches for each key after the one before.
        """
        patterns = [rf"(?<![\w-]){re.escape(key)}[\"']?[ \t]*[=.\]]" for key in keys]
        position = 0
        for pattern in patterns:
            if found := re.compile(pattern).search(self._text, position):
                position = found.start()
        spellings = [f"'{value}'", json.dumps(value, ensure_ascii=False)] if value else []
        places = (self._text.find(spelling, position) for spelling in spellings)
        position = min((place for place in places if place >= 0), default=position)
        return f"{self.name}:{self._text.count('\n', 0, position) + 1}"

    def origins_of_tables(self, key: str) -> list[str]:
        """Gives FILE:LINE of each `[[key]]`."""
        lines = enumerate(self._text.split("\n"), 1)
        found = [f"{self.name}:{n}" for n, line in lines if line.strip() == f"[[{key}]]"]
        count = len(self.data.get(key, []))
        return found if len(found) == count else [self.origin(key)] * count


_CAUSES = {
    "missing": "is missing",
    "string_type": "must be a string in quotes, or hold only such strings",
    "list_type": "must be a list",
    "dict_type": "must be a table",
    "model_type": "must be a table",
}

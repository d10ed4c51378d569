"""Follows the `include` key, by which stacks and recipes share settings."""

import os
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, NoReturn

from pydantic import AfterValidator, BeforeValidator, ValidationError

from verlforge.config.fields import relative_path
from verlforge.config.workspace import SHARED_FOLDERS, VERLFORGE
from verlforge.config.yaml_file import Format, Model, load_yaml, merged, position_of
from verlforge.core.errors import UserError

_NEVER_APPENDED = ("architectures", "cmd", "entrypoint")
MAX_INCLUDE_DEPTH = 100
IF_LOCKED = "include_if_locked"
_INCLUDE_KEYS = ("include", IF_LOCKED)


def _include_path(text: str) -> str:
    expected = "a relative path such as ../shared/NAME.yaml"
    path = relative_path(text, expected)
    if not text.endswith(".yaml"):
        raise ValueError(f"{text!a} is not {expected}")
    return text if ".." in text else path  # After a link, `..` does not undo the step before it.


IncludePath = Annotated[str, AfterValidator(_include_path)]


def _refuse(_: object) -> NoReturn:
    raise ValueError("an included file cannot have this key; move it to the file that includes it")


NotIncludable = Annotated[Any, BeforeValidator(_refuse)]


class Includer(Model):
    format: Format
    include: list[IncludePath] = []
    """Files whose settings are merged, in order, beneath those of this file."""


def load_with_includes[M: Includer](
    path: Path,
    model: type[M],
    included: type[M],
    manual: str,
    confined: bool = True,
    left_out: Container[str] = (),
) -> M:
    """Reads a file and merges in the files that it includes, which have the type `included`.

    With `confined`, `path` is relative to the workspace, and only files that Bazel watches can
    be included. A file that is included twice counts once, where it first occurs.

    In the result, `include_if_locked` has paths from the top of the workspace. Those that are in
    `left_out` are skipped.
    """
    parts: dict[Path, M] = {}
    if_locked: list[str] = []

    def visit(file: Path, in_workspace: Path, kind: type[M], above: Sequence[Path]) -> None:
        part, real = load_yaml(file, kind, manual), file.resolve()
        entries = [(k, *at) for k in _INCLUDE_KEYS for at in enumerate(getattr(part, k, ()))]
        for key, number, name in entries:
            where = f"{position_of(file, [key, number])}: {key}: {name}"
            lexical = Path(os.path.normpath(in_workspace.parent / name))
            if key == IF_LOCKED:
                if str(lexical) in left_out:
                    continue
                if_locked.append(str(lexical))
            if confined and lexical.parts[0] not in SHARED_FOLDERS:
                raise UserError(
                    f"{where} is outside images/ and third_party/, where Bazel notices changes.",
                    "move the file to a folder such as images/shared/, and correct this path.",
                )
            found = _find(real.parent / name, lexical, where)
            if found.resolve() in (*above, real):
                raise UserError(
                    f"{where} makes a cycle, because it leads back to this file.",
                    "remove this entry, or move the settings that both need into a third file.",
                )
            if len(above) >= MAX_INCLUDE_DEPTH:
                raise UserError(
                    f"{where} is included through more than {MAX_INCLUDE_DEPTH} other files.",
                    "list the files side by side in one `include`.",
                )
            if found.resolve() not in parts:
                visit(found, lexical, included, (*above, real))
        parts[real] = part

    visit(path, path, model, ())
    layers = [p.model_dump(exclude_unset=True, exclude={*_INCLUDE_KEYS}) for p in parts.values()]
    return combine([*layers, {IF_LOCKED: if_locked} if if_locked else {}], model, path)


def _find(beside: Path, in_workspace: Path, where: str) -> Path:
    """Prefers the file beside the real including file, so that no user's file can shadow ours.

    A user's copy of one of our packages then still finds the file that it shares with ours.
    """
    for candidate in (beside, in_workspace, VERLFORGE / in_workspace):
        if os.path.isfile(candidate):
            is_same = os.path.isfile(in_workspace) and in_workspace.samefile(candidate)
            return in_workspace if is_same else candidate.resolve()
    raise UserError(
        f"{where}: there is no file {in_workspace}.",
        "create that file, or correct the path, which is relative to the file that names it.",
    )


def combine[M: Model](layers: Iterable[dict[str, Any]], model: type[M], file: Path) -> M:
    """Merges the keys of several files, each over the one before. Errors name `file`, the last."""
    keys: dict[str, Any] = {}
    for layer in layers:
        keys = merged(keys, layer) | {key: layer[key] for key in _NEVER_APPENDED if key in layer}
    try:
        return model.model_validate(keys)
    except ValidationError as error:
        detail = error.errors()[0]
        cause = ": ".join([*map(str, detail["loc"]), detail["msg"].removeprefix("Value error, ")])
        raise UserError(
            f"{file}: {cause}.",
            "change this file so that it agrees with the files that it extends or includes.",
        ) from error

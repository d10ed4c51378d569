"""Adds a stack and its target to the user's workspace."""

import re
from pathlib import Path

from verlforge.config.workspace import VERLFORGE
from verlforge.core.errors import UserError
from verlforge.core.files import write_atomically


def repository_name(workspace: Path) -> str:
    """Returns what this workspace writes before verlforge's labels."""
    if workspace.resolve() == VERLFORGE:
        return ""
    module = workspace / "MODULE.bazel"
    text = module.read_text("utf-8", "replace") if module.is_file() else ""
    for call in re.findall(r"(?m)^bazel_dep\([^)]*\)", text):
        if re.search(r"""\bname\s*=\s*["']verlforge["']""", call):
            renamed = re.search(r"""repo_name\s*=\s*["']([^"']+)""", call)
            return f"@{renamed[1] if renamed else 'verlforge'}"
    return "@verlforge"


def new_stack_file(workspace: Path, name: str) -> Path:
    if any((workspace / "images" / name).glob("stack*.yaml")):
        raise UserError(
            f"images/{name} already has a stack.", "choose another --name, or delete that folder."
        )
    return workspace / "images" / name / "stack.yaml"


def add_stack(workspace: Path, name: str, text: str) -> None:
    (file := new_stack_file(workspace, name)).parent.mkdir(parents=True, exist_ok=True)
    names = [workspace / "images" / each for each in ("BUILD.bazel", "BUILD")]
    build = next(filter(Path.is_file, names), names[0])
    old = build.read_bytes().decode(errors="surrogateescape") if build.is_file() else ""
    new = _with_target(old, name, repository_name(workspace))
    write_atomically(build, new.encode(errors="surrogateescape"))
    write_atomically(file, text.encode())


def _with_target(text: str, name: str, repository: str) -> str:
    code = re.sub(r"#.*", "", text)
    if re.search(rf"""(\bname\s*=\s*|(?m:^)\s*)["']{re.escape(name)}["']""", code):
        return text
    if not re.search(r"""load\([^)]*["']verl_image["']""", code):
        text = f'load("{repository}//:defs.bzl", "verl_image")\n{text}'
    return f'{text.rstrip()}\n\nverl_image(name = "{name}")\n'

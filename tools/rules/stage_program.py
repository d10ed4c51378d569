"""Copies a program's files for program.bzl: LIST_FILE IMPORT_FOLDERS COPY [STRIPPED_COPY].

In the stripped copy, verlforge's modules have no comments, docstrings or message texts. That copy
is in the keys of native builds, so rewording a message recompiles nothing.
"""

import ast
import re
import shutil
import sys
from pathlib import Path

_MESSAGE_NAME = re.compile(r"fix|problem|cause|\w*_(fix|FIX|FIXES)")
_MESSAGE_CALL = re.compile(r"report|_fail|check_fits_memory|.*\.(check|info|warning)")
_GAP = " ... "
_FIX_ON_A_WORKER = "build this target without remote execution, which prints the whole message."


def _messages_in(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Raise(exc=ast.Call() as error):
            return error.args
        case ast.Call(func=function) if _MESSAGE_CALL.fullmatch(ast.unparse(function)):
            return node.args
        case ast.Assign(targets=[name]) | ast.AugAssign(target=name):
            return [node.value] if _MESSAGE_NAME.fullmatch(ast.unparse(name)) else []
    return []


def stripped(source: str) -> str:
    """Messages keep their values, such as a compiler's output."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            docs = [s for s in body if isinstance(s, ast.Expr) and type(s.value) is ast.Constant]
            body[:] = [statement for statement in body if statement not in docs] or [ast.Pass()]
    for message in [message for node in ast.walk(tree) for message in _messages_in(node)]:
        for part in ast.walk(message):
            if isinstance(part, ast.JoinedStr):
                values = [value for value in part.values if isinstance(value, ast.FormattedValue)]
                part.values = [each for value in values for each in (ast.Constant(_GAP), value)]
            elif isinstance(part, ast.Constant) and re.search(r"\S | \S", str(part.value)):
                part.value = _GAP
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Name("UserError") | ast.Attribute(attr="check"), args=[_, _]):
                node.args[1] = ast.Constant(_FIX_ON_A_WORKER)
    return ast.unparse(tree)


def main() -> None:
    list_file, folders, *copies = sys.argv[1:]
    for file in map(Path, Path(list_file).read_text(encoding="utf-8").splitlines()):
        name = next(file.relative_to(top) for top in folders.split(":") if file.is_relative_to(top))
        for copy in copies:
            (target := Path(copy, name)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target)
        if len(copies) > 1 and name.parts[0] == "verlforge" and name.suffix == ".py":
            target.unlink()
            target.write_text(stripped(file.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    main()

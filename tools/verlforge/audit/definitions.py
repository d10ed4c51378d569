"""Tells from a module's source whether it has a name only in some builds or environments."""

import ast
import posixpath
from collections.abc import Iterator

from verlforge.audit.files import Files
from verlforge.audit.own_code import module_file
from verlforge.audit.python import Python
from verlforge.audit.references import imports, parsed


def under_conditions(source: str) -> set[str]:
    """Returns the names that a module defines under an `if`."""
    conditions = (node for node in parsed(source).body if isinstance(node, ast.If))
    runnable = (node for node in conditions if "TYPE_CHECKING" not in ast.unparse(node.test))
    return {name for node in runnable for name in _bound(node)}


def in_some_builds(path: str, files: Files, python: Python) -> set[str]:
    """Returns the names that a module may lack without being another version.

    It tries to define them, or takes them with `import *` from a module that may lack them. For a
    compiled module they are the names of its stub, which describes every build.
    """
    if not path.endswith(".py"):
        stem = posixpath.join(posixpath.dirname(path), posixpath.basename(path).partition(".")[0])
        return set(_bound(parsed(files.text(f"{stem}.pyi") or files.text(f"{stem}/__init__.pyi"))))
    found, modules = set(), [path]
    for module in modules:
        tree = parsed(source := files.text(module))
        found |= {name for n in tree.body if isinstance(n, ast.Try) for name in _bound(n)}
        found |= under_conditions(source)
        for node in _in_scope(tree):
            if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
                other = _file_of(node, module, files, python)
                modules += [other] if other and other not in modules else []
    return found


def _file_of(node: ast.ImportFrom, importer: str, files: Files, python: Python) -> str | None:
    if not node.level:
        return module_file(node.module or "", files, python)
    stem = posixpath.join(importer.rsplit("/", node.level)[0], *(node.module or "").split("."))
    return next(filter(files.on_host, [f"{stem}/__init__.py", f"{stem}.py"]), None)


def _in_scope(node: ast.AST) -> Iterator[ast.AST]:
    pending = list(ast.iter_child_nodes(node))
    while pending:
        yield (child := pending.pop())
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            pending += ast.iter_child_nodes(child)


def _bound(scope: ast.AST) -> Iterator[str]:
    for node in _in_scope(scope):
        match node:
            case ast.Import() | ast.ImportFrom():
                yield from (name for name, _, _ in imports(node))
            case ast.Name(name, ast.Store() | ast.Del()):
                yield name
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                yield name

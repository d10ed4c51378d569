"""Lists the calls and imports of a Python file, each with the guards around it."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

from verlforge.audit.references import parsed

OTHER_PLATFORM = re.compile(
    r"(?i)(?<![a-z])(win(32|64|dows|nt)?|nt|cygwin|msys|mingw\d*|msvc|darwin|mac(os)?x?|osx|cocoa"
    r"|apple|ios|android|\w*bsd|sunos\d?|solaris|aix|os400|emscripten|wasi|java|jython|wsl)(?![a-z])"
    r"|(?:is|on|ms)(win|mac|darwin)"
)
_LINUX = re.compile(r"(?i)linux|posix")
# Such a test asks whether something is there, or is true only in a script or a type checker.
_CAUTIOUS = re.compile(
    r"(?i)which|exist|is_?file|find_|hasattr|availab|support|install|found|enabled|version"
    r"|\b_*(has|have|use)_|[._](has|have|use)_|TYPE_CHECKING|__name__|environ|getenv"
)
_CACHE = r"((self|cls)\.\w+|_\w+|[A-Z_]*LIB[A-Z_]*)"


class Reach(IntEnum):
    """How likely it is that some code runs and that its failure stops the program."""

    GUARDED = 0
    CONDITIONAL = 1
    CERTAIN = 2


@dataclass(frozen=True)
class Place:
    functions: tuple[ast.FunctionDef | ast.AsyncFunctionDef, ...] = ()
    """Those around it, with the innermost last."""
    owner: str = ""
    """The class around it."""
    reach: Reach = Reach.CERTAIN
    tests: tuple[ast.expr, ...] = ()
    """The conditions that it depends on."""
    caught: str = ""
    """The exceptions that a handler around it catches and recovers from."""


@dataclass
class Module:
    tree: ast.Module
    calls: list[tuple[ast.Call, Place]] = field(default_factory=list)
    imports: list[tuple[ast.Import | ast.ImportFrom, Place]] = field(default_factory=list)
    demands: list[tuple[ast.expr, Place]] = field(default_factory=list)
    """The values that must not be empty, as in `if not path: raise`."""
    aliases: dict[str, str] = field(default_factory=dict)

    def name_of(self, call: ast.Call) -> str:
        """The dotted name of what is called, with the imports' aliases undone."""
        parts, node = [], call.func
        while isinstance(node, ast.Attribute):
            parts.append(node.attr)
            node = node.value
        first = self.aliases.get(node.id, node.id) if isinstance(node, ast.Name) else "?"
        return ".".join([first, *reversed(parts)])


def parse_module(source: bytes) -> Module:
    """Gives an empty module for a template, or for code for another Python."""
    try:
        module = Module(parsed(source))
        _block(module, module.tree.body, Place())
    except (ValueError, RecursionError):
        return Module(ast.Module([], []))
    return module


def on_linux(test: ast.expr) -> bool | None:
    """Returns the value of a test of the platform, or None for any other test."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return None if (value := on_linux(operand)) is None else not value
        case ast.BoolOp(op, parts):
            values, decisive = list(map(on_linux, parts)), isinstance(op, ast.Or)
            return decisive if decisive in values else None if None in values else not decisive
    text = _words(test)
    if not ((is_linux := bool(_LINUX.search(text))) or OTHER_PLATFORM.search(text)):
        return None
    is_negated = isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.NotEq | ast.NotIn)
    return is_linux != is_negated


def _words(test: ast.expr) -> str:
    """Its names and strings, which is much quicker than ast.unparse."""
    parts = (getattr(n, key, 0) for n in ast.walk(test) for key in ("id", "attr", "value"))
    return " ".join(part for part in parts if isinstance(part, str))


def _fails(body: Sequence[ast.stmt]) -> bool:
    """Whether the block always ends in an error."""
    match body[-1] if body else None:
        case ast.Raise() | ast.Expr(ast.Call(ast.Name("exit") | ast.Attribute(_, "exit"))):
            ends_badly = True
        case ast.If(test, then, otherwise):
            ends_badly = all(map(_fails, branches(test, then, otherwise)))
        case _:
            ends_badly = False
    return ends_badly and not any(map(_may_return, body))


def _may_return(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Return) for node in ast.walk(statement))


def branches[T](test: ast.expr, then: T, otherwise: T) -> list[T]:
    """Returns those that may be taken on Linux."""
    return {True: [then], False: [otherwise], None: [then, otherwise]}[on_linux(test)]


def _under(place: Place, test: ast.expr, value: bool) -> Place:
    if (known := on_linux(test)) is not None:
        return place if known == value else replace(place, reach=Reach.GUARDED)
    text = ast.unparse(test)
    reach = Reach.GUARDED if _CAUTIOUS.search(text) else Reach.CONDITIONAL
    if value and reach and re.fullmatch(rf"{_CACHE} is None|not {_CACHE}", text):
        return place  # The first call fills a cache.
    return replace(place, reach=min(place.reach, reach), tests=(*place.tests, test))


def _block(module: Module, body: Sequence[ast.stmt], place: Place) -> None:
    for statement in body:
        _visit(module, statement, place)
        place = _after(statement, place)


def _after(statement: ast.stmt, place: Place) -> Place:
    """A statement that may leave early guards the rest of its block."""
    match statement:
        case ast.If(test, [*_, ast.Return() | ast.Continue() | ast.Break()]):
            is_cache = re.fullmatch(rf"{_CACHE} is not None", ast.unparse(test))
            return place if is_cache else _under(place, test, False)
        case ast.If(test, [*_, ast.Raise()]) if on_linux(test):
            return replace(place, reach=Reach.GUARDED)
        case ast.Assert(test) if on_linux(test) is False:
            return replace(place, reach=Reach.GUARDED)
        case ast.Try() | ast.For() if _may_return(statement):
            return replace(place, reach=min(place.reach, Reach.CONDITIONAL))
    return place


def _visit(module: Module, node: ast.AST, place: Place) -> None:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            _block(module, node.body, replace(place, functions=(*place.functions, node), caught=""))
        case ast.ClassDef():
            _block(module, node.body, replace(place, owner=node.name))
        case ast.Import() | ast.ImportFrom():
            module.imports.append((node, place))
            module.aliases |= _aliases(node)
        case ast.If(test, then, otherwise):
            _visit(module, test, place)
            if _fails(then):
                module.demands += [(value, place) for value in _found_empty(test)]
            # A branch is no choice if the other one is an error.
            for body, other, value in ((then, otherwise, True), (otherwise, then, False)):
                is_forced = _fails(other) and on_linux(test) is None
                _block(module, body, place if is_forced else _under(place, test, value))
        case ast.IfExp(test, then, otherwise):
            _visit(module, test, place)
            _visit(module, then, _under(place, test, True))
            _visit(module, otherwise, _under(place, test, False))
        case ast.BoolOp(op, [first, *rest]):
            _visit(module, first, place)
            for part in rest:
                _visit(module, part, _under(place, first, isinstance(op, ast.And)))
        case ast.Try(body, handlers, otherwise, last):
            recovering = (handler.type for handler in handlers if not _fails(handler.body))
            caught = " ".join(ast.unparse(kind) if kind else "Exception" for kind in recovering)
            _block(module, [*body, *otherwise], replace(place, caught=f"{place.caught} {caught}"))
            for handler in handlers:
                _block(module, handler.body, replace(place, reach=Reach.GUARDED))
            _block(module, last, place)
        case ast.With(items, body) | ast.AsyncWith(items, body):
            for item in items:
                _visit(module, item, place)
                if "suppress(" in (text := ast.unparse(item)):
                    place = replace(place, caught=f"{place.caught} {text}")
            _block(module, body, place)
        case ast.For(_, head, body, last) | ast.While(head, body, last):
            _visit(module, head, place)
            _block(module, body, place)
            _block(module, last, replace(place, reach=min(place.reach, Reach.CONDITIONAL)))
        case _:
            if isinstance(node, ast.Call):
                module.calls.append((node, place))
            elif isinstance(node, ast.Lambda | ast.match_case):
                place = replace(place, reach=min(place.reach, Reach.CONDITIONAL))
            for child in ast.iter_child_nodes(node):
                _visit(module, child, place)


def _found_empty(test: ast.expr) -> Iterator[ast.expr]:
    match test:
        case ast.UnaryOp(ast.Not(), value) | ast.Compare(value, [ast.Is()], [ast.Constant(None)]):
            yield value


def _aliases(node: ast.Import | ast.ImportFrom) -> dict[str, str]:
    if isinstance(node, ast.Import):
        return {alias.asname: alias.name for alias in node.names if alias.asname}
    prefix = "." * node.level + f"{node.module}." * bool(node.module)
    return {alias.asname or alias.name: prefix + alias.name for alias in node.names}

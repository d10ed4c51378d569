"""Finds what a Python file uses from other modules, without running it."""

import ast
import collections
import contextlib
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from verlforge.audit.guards import Caution, Guard, Source, early_exit, guards_of
from verlforge.audit.scopes import Scope, Target

_PARSED = "<audited>"


class Arguments(NamedTuple):
    positional: int
    keywords: tuple[str, ...]
    complete: bool
    """It is false if `*` or `**` passes more."""


class Reference(NamedTuple):
    target: Target
    line: int
    function: int
    """The line of the outermost function around it, or 0."""
    is_import: bool
    arguments: Arguments | None = None
    """They are set for a call."""
    doubtful: bool = False
    """Whether the code around it probably tests the environment."""
    function_name: str = ""
    """It is empty if the function has a decorator."""


@dataclass
class References:
    certain: list[Reference] = field(default_factory=list)
    """The unguarded references, which fail when they run if their target is missing."""
    calls: list[Reference] = field(default_factory=list)
    """The unguarded calls."""
    imported: set[str] = field(default_factory=set)
    """Every top-level module that the file imports, with or without a guard."""
    assigned: set[str] = field(default_factory=set)
    """The members that the file sets itself, or asks for with hasattr."""
    patched: set[str] = field(default_factory=set)
    """The members that the file sets on something that it imported."""


class _Place(NamedTuple):
    scope: Scope
    guard: Guard | None = None
    function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | None = None
    """The outermost one."""


def parsed(source: str | bytes) -> ast.Module:
    """A template, or code for another Python, gives an empty module."""
    errors = (SyntaxError, ValueError, RecursionError, MemoryError)
    # `catch_warnings` is not safe in threads, so this filter stays. It matches only this name.
    warnings.filterwarnings("ignore", module=_PARSED)
    with contextlib.suppress(*errors):
        text = source.removeprefix("\ufeff") if isinstance(source, str) else source
        return ast.parse(text, _PARSED)
    return ast.Module([], [])


def references_in(source: str, is_program: bool = False) -> References:
    """In a program, the code under `if __name__ == "__main__"` runs."""
    walker = _Walker("import annotations" in source, is_program)
    with contextlib.suppress(RecursionError):
        walker.visit(parsed(source), _Place(walker.module))
        walker.finish()
    return walker.found


def guarded_uses(source: str, function: str) -> list[bool]:
    """Says, for each use of a function or method, whether it depends on the environment."""
    walker = _Walker(lazy_annotations=False, is_program=True)
    with contextlib.suppress(RecursionError):
        walker.visit(parsed(source), _Place(walker.module))
    return walker.guarded_uses(function)


def imports(
    node: ast.Import | ast.ImportFrom,
) -> Iterator[tuple[str, Target | None, Target | None]]:
    """Gives each bound name, with what is imported and what the name then stands for."""
    for alias in node.names:
        if isinstance(node, ast.Import):
            # Python follows attributes here, and a package may shadow its submodule with one.
            top, *members = alias.name.split(".")
            yield (
                alias.asname or top,
                (alias.name, ()),
                (top, tuple(members) if alias.asname else ()),
            )
        elif node.level or not node.module:
            yield alias.asname or alias.name, None, None
        else:
            target = (node.module, (alias.name,) * (alias.name != "*"))
            yield alias.asname or alias.name, target, target


class _Walker:
    """Collects the uses in one pass, and resolves them once all the bindings are known."""

    def __init__(self, lazy_annotations: bool, is_program: bool) -> None:
        self.found, self.module = References(), Scope()
        self._lazy_annotations = lazy_annotations
        self._values: dict[str, list[ast.expr]] = collections.defaultdict(list)
        self._source = Source(self._values, is_program)
        self._imports: list[tuple[Target, int, _Place]] = []
        self._members: list[tuple[str, list[str], int, _Place]] = []
        self._calls: list[tuple[ast.Call, _Place]] = []
        self._stores: list[tuple[ast.Attribute, _Place]] = []
        self._mentions: dict[str, list[_Place]] = collections.defaultdict(list)

    def visit(self, node: ast.AST, place: _Place) -> None:
        match node:
            case ast.Name():
                if isinstance(node.ctx, ast.Load):
                    self._mentions[node.id].append(place)
                else:
                    place.scope.bind(node.id)
            case ast.Constant():
                pass
            case ast.Attribute():
                self._attribute(node, place)
            case ast.Call():
                self._calls.append((node, place))
                self._children(node, place)
            case ast.Assign([ast.Name(name)], value):
                place.scope.bind(name, value)
                self._values[name].append(value)
                self.visit(value, place)
            case ast.Import() | ast.ImportFrom():
                for name, target, meaning in imports(node):
                    place.scope.bind(name, meaning)
                    self._imports += [(target, node.lineno, place)] if target else []
            case _:
                self._children(node, self._enter(node, place))

    def _enter(self, node: ast.AST, place: _Place) -> _Place:
        """Records what the node binds, and returns the place of its children."""
        match node:
            case ast.arg(name):
                place.scope.bind(name)
            case ast.Assign([ast.Attribute(attr=name)], value):
                self._values[name].append(value)
            case ast.AnnAssign(ast.Name(name), value=ast.expr() as value):
                self._values[name].append(value)
            case ast.Global(names) | ast.Nonlocal(names):
                for name in names:
                    scope = place.scope.definer(name) or self.module
                    if not isinstance(scope.bound.get(name, ()), tuple):
                        scope.bind(name)
            case ast.ClassDef(name):
                place.scope.bind(name, node)
                return place._replace(scope=Scope(place.scope, node))
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
                place.scope.bind(getattr(node, "name", ""))
                return _Place(Scope(place.scope), place.guard, place.function or node)
            case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)):
                place.scope.bind(name)
        return place

    def _children(self, node: ast.AST, place: _Place) -> None:
        # Python never evaluates the annotation of a function's variable.
        is_lazy = self._lazy_annotations or (place.function and isinstance(node, ast.AnnAssign))
        for part in node._fields:
            value = getattr(node, part, None)
            if not value or part == "ctx" or (is_lazy and part in ("annotation", "returns")):
                continue
            inner = place
            if isinstance(node, ast.stmt | ast.IfExp | ast.BoolOp):
                for guard in guards_of(node, part):
                    inner = self._under(guard, inner)
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    self.visit(child, inner)
                    if isinstance(child, ast.stmt) and (condition := early_exit(child)):
                        inner = self._under(condition, inner)

    def _under(self, node: ast.AST, place: _Place) -> _Place:
        return _Place(place.scope, Guard(node, place.guard, self._source), place.function)

    def _attribute(self, node: ast.Attribute, place: _Place) -> None:
        members, base = [node.attr], node.value
        while isinstance(base, ast.Attribute):
            members, base = [base.attr, *members], base.value
        if isinstance(node.ctx, ast.Load):
            self._mentions[f".{node.attr}"].append(place)
        else:
            self.found.assigned.add(members.pop())
            self._stores.append((node, place))
        if isinstance(base, ast.Name):
            self._members.append((base.id, members, node.lineno, place))
        self.visit(base, place)

    def finish(self) -> None:
        for imported, line, place in self._imports:
            self.found.imported.add(imported[0].partition(".")[0])
            self._add(imported, line, place, is_import=True)
        for name, members, line, place in self._members:
            if meaning := place.scope.imported(name):
                self._add((meaning[0], (*meaning[1], *members)), line, place)
        self.found.patched = {n.attr for n, place in self._stores if place.scope.target(n.value)}
        for call, place in self._calls:
            match call:
                case ast.Call(ast.Name("hasattr" | "setattr"), [_, ast.Constant(str(member)), *_]):
                    self.found.assigned.add(member)
            if target := place.scope.target(call.func):
                self._add(target, call.lineno, place, self._arguments(call, place.scope))

    def _add(
        self,
        target: Target,
        line: int,
        place: _Place,
        arguments: Arguments | None = None,
        is_import: bool = False,
    ) -> None:
        if target[0].partition(".")[0] in sys.stdlib_module_names:
            return
        is_call = arguments is not None
        caution = place.guard.caution(is_call) if place.guard else Caution.NONE
        if caution < (Caution.LIKELY if is_call else Caution.CERTAIN):
            # A decorator may register the function, which then needs no caller.
            is_plain = not getattr(place.function, "decorator_list", ())
            name = getattr(place.function, "name", "") if is_plain else ""
            function = place.function.lineno if place.function else 0
            reference = Reference(target, line, function, is_import, arguments, bool(caution), name)
            (self.found.calls if is_call else self.found.certain).append(reference)

    def guarded_uses(self, function: str) -> list[bool]:
        places = [*self._mentions[function], *self._mentions[f".{function}"]]
        return [bool(place.guard and place.guard.tests_environment()) for place in places]

    def _arguments(self, call: ast.Call, scope: Scope) -> Arguments:
        plain = [each for each in call.args if not isinstance(each, ast.Starred)]
        keywords = [each.arg for each in call.keywords if each.arg]
        complete = len(plain) == len(call.args) and len(keywords) == len(call.keywords)
        for spread in (each.value for each in call.keywords if not each.arg):
            keywords += self._keys(spread, scope)
        return Arguments(len(plain), tuple(dict.fromkeys(keywords)), complete)

    def _keys(self, node: object, scope: Scope) -> list[str]:
        """Returns the keys that a dict surely has. Code that mentions it again may remove one."""
        match node:
            case ast.Name(name) if scope.outer:
                uses = [u for u in self._mentions[name] if u.scope.definer(name) is scope]
                value = scope.bound.get(name)
                is_settled = len(uses) == 1 and not isinstance(value, ast.Name)
                return self._keys(value, scope) if is_settled else []
            case ast.Dict(keys):
                constants = (key.value for key in keys if isinstance(key, ast.Constant))
                return [key for key in constants if isinstance(key, str)]
            case ast.Call(ast.Name("dict"), _, keywords):
                return [each.arg for each in keywords if each.arg]
        return []

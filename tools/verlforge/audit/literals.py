"""Works out the names that an expression may stand for, without running it."""

import ast
import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from verlforge.audit.call_sites import Module, Place, branches, on_linux

_DEPTH = 6
_ENVIRONMENT = re.compile(r"(.*\.)?(getenv|environ\.get)")
_PASSES_ON = re.compile(r"str|list|os\.fspath|(shutil\.)?which|shlex\.split|\w*command_path")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


@dataclass(frozen=True, order=True)
class Literal:
    text: str
    """A question mark stands for a part that is computed. For a list, this is its first item."""
    is_searched: bool = False
    """Whether it is given to ctypes.util.find_library."""


UNKNOWN = Literal("?")


class Literals:
    """A variable stands for everything that is assigned to it on Linux."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._assigned = functools.cache(_assignments)

    def of(self, node: ast.expr | None, place: Place, depth: int = _DEPTH) -> set[Literal]:
        def union(*nodes: ast.expr | None) -> set[Literal]:
            return {literal for each in nodes for literal in self.of(each, place, depth - 1)}

        match node if depth else None:
            case ast.Constant(None) | ast.List([]):
                return set()
            case ast.Constant(str(text)):
                return {Literal(text)}
            case ast.JoinedStr([ast.Constant(str(start)), *_]):
                return {Literal(f"{start}?")}
            case ast.JoinedStr([ast.FormattedValue(first), ast.Constant(str(rest)), *_]):
                return {Literal(f"{each.text}{rest}?") for each in union(first)}
            case ast.BinOp(ast.Constant(str(start)), ast.Add()):
                return {Literal(f"{start}?")}
            case ast.BinOp(ast.Constant(str(form)), ast.Mod()):
                return {Literal(form.partition("%")[0] + "?")}
            case ast.BinOp(ast.Name() as first, ast.Add(), ast.Constant() | ast.JoinedStr()):
                return {Literal(f"{each.text}?") for each in union(first)}
            case ast.List([first, *_]) | ast.Tuple([first, *_]) | ast.NamedExpr(_, first):
                return union(first)
            case ast.BinOp(first, ast.Add()):
                return union(first)
            case ast.BoolOp(ast.Or(), choices):
                return union(*choices)
            case ast.IfExp(test, then, otherwise):
                return union(*branches(test, then, otherwise))
            case ast.Subscript(ast.Dict(_, choices)):
                return union(*choices)
            case ast.Name(name):
                scopes = map(self._assigned, [*reversed(place.functions), self._module.tree])
                return union(*next((scope[name] for scope in scopes if name in scope), [None]))
            case ast.Attribute(ast.Name("self" | "cls"), name):
                return union(*self._assigned(self._module.tree).get(f".{name}", [None]))
            case ast.Call(ast.Attribute(ast.Constant(str(form)), "format")):
                return {Literal(form.partition("{")[0] + "?")}
            case ast.Call(ast.Attribute(text, "split"), []):
                return {Literal(each.text.partition(" ")[0]) for each in union(text)}
            case ast.Call(_, [first, *rest]) as call:
                name = self._module.name_of(call)
                if name.endswith("util.find_library") or name == "find_library":
                    return {Literal(each.text, is_searched=True) for each in union(first)}
                if _ENVIRONMENT.fullmatch(name):
                    return union(*rest)
                if _PASSES_ON.fullmatch(name):
                    return union(first)
        return {UNKNOWN}


def _assignments(scope: ast.AST) -> dict[str, list[ast.expr | None]]:
    """None stands for a value that is not known. A member's name starts with a dot."""
    found: dict[str, list[ast.expr | None]] = defaultdict(list)
    if isinstance(scope, _SCOPES):
        given = [*scope.args.posonlyargs, *scope.args.args]
        defaults = [*[None] * (len(given) - len(scope.args.defaults)), *scope.args.defaults]
        pairs = zip(given + scope.args.kwonlyargs, defaults + scope.args.kw_defaults, strict=True)
        for parameter, default in pairs:
            found[parameter.arg].append(default)
    for node, is_own in _on_linux(scope, True):
        for target, value in _bindings(node):
            if isinstance(target, ast.Attribute):
                found[f".{target.attr}"].append(value)
            elif isinstance(target, ast.Name) and is_own:
                found[target.id].append(value)
                found[f".{target.id}"].append(value)
            elif is_own:
                for name in (each for each in ast.walk(target) if isinstance(each, ast.Name)):
                    found[name.id] += [None] * isinstance(name.ctx, ast.Store)
    return {name: values for name, values in found.items() if values}


def _on_linux(node: ast.AST, is_own: bool) -> Iterator[tuple[ast.AST, bool]]:
    """Gives each node below, and whether it is outside the inner functions."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.If) and (value := on_linux(node.test)) is not None:
        children = [*(node.body if value else node.orelse)]
    for child in children:
        yield child, is_own
        if not isinstance(child, ast.expr):
            yield from _on_linux(child, is_own and not isinstance(child, _SCOPES))


def _bindings(node: ast.AST) -> list[tuple[ast.expr, ast.expr | None]]:
    match node:
        case ast.Assign(targets, value):
            return [(target, value) for target in targets]
        case ast.AnnAssign(target, ast.expr() as value) | ast.NamedExpr(target, value):
            return [(target, value)]
        case ast.For(target, ast.List(items) | ast.Tuple(items)):
            return [(target, item) for item in items]
        case ast.For(target) | ast.withitem(_, ast.expr() as target):
            return [(target, None)]
    return []

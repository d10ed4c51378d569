"""Works out what the names in a Python file stand for."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

Target = tuple[str, tuple[str, ...]]
"""A module, and the members to follow from it. The steps below can stand among the members."""
INSTANCE, SUBCLASS, SUPER = "()", "(subclass)", "(super)"
_LONGEST_CHAIN = 12


@dataclass(eq=False)
class Scope:
    outer: Scope | None = None
    of_class: ast.ClassDef | None = None
    """It is set for the body of a class."""
    bound: dict[str, Target | ast.AST | None] = field(default_factory=dict)
    """What each name imports or is assigned. It is None if the name has several meanings."""
    members: set[str] = field(default_factory=set)
    """The names that the classes in this scope define."""

    def bind(self, name: str, meaning: Target | ast.AST | None = None) -> None:
        self.bound[name] = meaning if self.bound.get(name, meaning) == meaning else None
        scope = self
        while scope.of_class and scope.outer:
            scope = scope.outer
            scope.members.add(name)

    def definer(self, name: str) -> Scope | None:
        scope: Scope | None = self
        while scope and (name not in scope.bound or (scope.of_class and scope is not self)):
            scope = scope.outer
        return scope

    def imported(self, name: str) -> Target | None:
        """Returns what the name imports, unless the file gives that name to anything else."""
        scope: Scope | None = self
        while scope and name not in scope.members:
            if name in scope.bound:
                return meaning if isinstance(meaning := scope.bound[name], tuple) else None
            scope = scope.outer
        return None

    def target(self, node: ast.AST, depth: int = _LONGEST_CHAIN) -> Target | None:
        """Follows an expression through imports, variables that are set once, and `super()`."""
        if not depth:
            return None
        match node:
            case ast.Name(name) if scope := self.definer(name):
                meaning = scope.bound[name]
                return scope.target(meaning, depth - 1) if isinstance(meaning, ast.AST) else meaning
            case ast.Attribute(value, member):
                return _then(self.target(value, depth - 1), member)
            case ast.Call(ast.Name("super"), arguments):
                return self._super(arguments, depth - 1)
            case ast.Call(function):
                return _then(self.target(function, depth - 1), INSTANCE)
            case ast.ClassDef(bases=[base], keywords=[], decorator_list=[]):
                own = {getattr(n, "name", None) or getattr(n, "id", "") for n in ast.walk(node)}
                inherits = not own & {"__init__", "__new__"}
                return _then(self.target(base, depth - 1), SUBCLASS) if inherits else None
        return None

    def _super(self, arguments: list[ast.expr], depth: int) -> Target | None:
        body = self.outer
        if not (body and body.outer and (owner := body.of_class) and len(owner.bases) == 1):
            return None
        if arguments and ast.unparse(arguments[0]) != owner.name:
            return None
        return _then(body.outer.target(owner.bases[0], depth), SUPER)


def _then(target: Target | None, member: str) -> Target | None:
    # A subclass of the file's own may define any member, so only its constructor is known.
    return (target[0], (*target[1], member)) if target and SUBCLASS not in target[1] else None

"""Finds what a Python file uses from other modules, without running it."""

import ast
import contextlib
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

# Code under such a condition depends on its environment, and may never run in this image.
_CAUTIOUS = re.compile(
    r"(?i)version|hasattr|getattr|find_spec|availab|support|platform|TYPE_CHECKING|enabled"
    r"|\b_*(has|have|is|use)_|[._]is_|_ge_|__name__|\bsys\.|\bos\.name"
)
_CATCHES = re.compile(r"\b(Import|ModuleNotFound|Attribute)Error\b|\b(Base)?Exception\b")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)

Target = tuple[str, tuple[str, ...]]
"""A module, and the members to follow from it."""


@dataclass(frozen=True)
class Reference:
    target: Target
    line: int
    function: int
    """The line of the outermost function around it, or 0."""
    is_import: bool


@dataclass
class References:
    certain: list[Reference] = field(default_factory=list)
    """The unguarded references, which fail when they run if their target is missing."""
    imported: set[str] = field(default_factory=set)
    """Every top-level module that the file imports, with or without a guard."""
    assigned: set[str] = field(default_factory=set)
    """The members that the file sets itself, or asks for with hasattr."""


def references_in(source: str) -> References:
    found = References()
    with warnings.catch_warnings(action="ignore"):
        try:
            tree = ast.parse(source)
            _Walker(found, "import annotations" in source).scope(tree, {}, 0, False)
        except (SyntaxError, ValueError, RecursionError):
            pass  # A template, or code for another Python.
    return found


def conditional_names(source: str) -> set[str]:
    """Returns the names that a module defines only under a condition."""
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(SyntaxError, ValueError):
        conditions = (node for node in ast.parse(source).body if isinstance(node, ast.If))
        runnable = (
            n for n in conditions if "TYPE_CHECKING" not in ast.unparse(n).partition("\n")[0]
        )
        return {name for node in runnable for name in _bindings(node)}
    return set()


def _imports(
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


def _bindings(scope: ast.AST) -> dict[str, Target | None]:
    """Maps a scope's names to what they import, or to None if anything else also binds them."""
    bound: dict[str, Target | None] = {}
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        pairs: list[tuple[str, Target | None]] = []
        node = pending.pop()
        if isinstance(node, ast.Import | ast.ImportFrom):
            pairs = [(name, meaning) for name, _, meaning in _imports(node)]
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            pairs = [(node.id, None)]
        elif isinstance(node, ast.arg):
            pairs = [(node.arg, None)]
        elif isinstance(name := getattr(node, "name", None), str) and not isinstance(
            node, ast.alias
        ):
            pairs = [(name, None)]
        for name, meaning in pairs:
            bound[name] = meaning if bound.get(name, meaning) == meaning else None
        if not isinstance(node, _FUNCTIONS):
            pending += ast.iter_child_nodes(node)
    return bound


def _is_cautious(test: ast.expr) -> bool:
    return bool(_CAUTIOUS.search(ast.unparse(test)))


@dataclass
class _Walker:
    found: References
    lazy_annotations: bool

    def scope(
        self, node: ast.AST, outer: Mapping[str, Target | None], function: int, guarded: bool
    ) -> None:
        self._children(node, {**outer, **_bindings(node)}, function, guarded)

    def _children(
        self, node: ast.AST, names: Mapping[str, Target | None], function: int, guarded: bool
    ) -> None:
        # Python never evaluates the annotation of a function's variable.
        is_lazy = self.lazy_annotations or (function and isinstance(node, ast.AnnAssign))
        for name, value in ast.iter_fields(node):
            if not (is_lazy and name in ("annotation", "returns")):
                nodes = value if isinstance(value, list) else [value]
                self._sequence(nodes, names, function, guarded or _guards(node, name))

    def _sequence(
        self,
        nodes: Sequence[object],
        names: Mapping[str, Target | None],
        function: int,
        guarded: bool,
    ) -> None:
        for node in nodes:
            if isinstance(node, ast.AST):
                self._visit(node, names, function, guarded)
                guarded = guarded or _leaves_early(node)

    def _visit(
        self, node: ast.AST, names: Mapping[str, Target | None], function: int, guarded: bool
    ) -> None:
        if isinstance(node, _FUNCTIONS):
            self.scope(node, names, function or node.lineno, guarded)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for target in (target for _, target, _ in _imports(node) if target):
                self.found.imported.add(target[0].partition(".")[0])
                if not guarded:
                    self.found.certain.append(Reference(target, node.lineno, function, True))
        elif isinstance(node, ast.Attribute):
            members, base = [node.attr], node.value
            while isinstance(base, ast.Attribute):
                members, base = [base.attr, *members], base.value
            if not isinstance(node.ctx, ast.Load):
                self.found.assigned.add(members.pop())
            if not isinstance(base, ast.Name):
                self._visit(base, names, function, guarded)
            elif (meaning := names.get(base.id)) and not guarded:
                target = (meaning[0], (*meaning[1], *members))
                self.found.certain.append(Reference(target, node.lineno, function, False))
        else:
            match node:
                case ast.Call(ast.Name("hasattr" | "setattr"), [_, ast.Constant(str(member)), *_]):
                    self.found.assigned.add(member)
            self._children(node, names, function, guarded)


def _guards(node: ast.AST, part: str) -> bool:
    """Whether the node catches a failure in this part, or runs it only under a condition."""
    if isinstance(node, ast.Try):
        caught = (ast.unparse(h.type) if h.type else "Exception" for h in node.handlers)
        return part != "finalbody" and any(map(_CATCHES.search, caught))
    if isinstance(node, ast.With):
        return part == "body" and any("suppress(" in ast.unparse(item) for item in node.items)
    if isinstance(node, ast.BoolOp):
        return _is_cautious(node.values[0])
    return isinstance(node, ast.If | ast.IfExp) and part != "test" and _is_cautious(node.test)


def _leaves_early(node: ast.AST) -> bool:
    if isinstance(node, ast.If) and isinstance(
        node.body[-1], ast.Return | ast.Raise | ast.Continue
    ):
        return _is_cautious(node.test)
    return isinstance(node, ast.Assert) and _is_cautious(node.test)

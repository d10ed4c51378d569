"""Tells whether the code around a use shows that its author foresaw a failure."""

from __future__ import annotations

import ast
import enum
import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

OTHER_DEVICES = "hpu|ipex|mlu|mps|mtia|musa|neuron|npu|sdaa|tpu|xla|xpu"
"""torch's names for the accelerators that are neither NVIDIA's nor AMD's."""
# Code under such a condition depends on its environment, and may never run in this image.
_CAUTIOUS = re.compile(
    r"(?i)version|hasattr|getattr|find_spec|availab|support|platform|TYPE_CHECKING|enabled"
    r"|\b_*(has|have|is|use)_|[._]is_|_ge_|__name__|\bsys\.|\bos\.name"
    # As in `'old' in get_func_args(f)`, and in `torch_release[:2] == (2, 5)`.
    r"|' (not )?in [\w.]*(arg|param)\w*\(|release(\[[-:\d]+\])? [<>=!]=? \(\d"
)
_INSPECTS = re.compile(
    r"(?i:version|signature|argspec)|hasattr\(|co_varnames|__dataclass_fields__|\bfields\("
)
# These are the usual names of flags, such as TORCH_2_4, np_lt_2 and legacy_api.
_SUGGESTS = re.compile(
    r"\b_?[A-Z][A-Z_]*\d|_(lt|le|gt|gte|lte)_?\d|_(lt|le|gt|gte|lte)_|\bdir\("
    r"|(?i:(?<![a-z])(legacy|older|newer|compat|accepts|major|minor|ver|(old|new)_api"
    rf"|{OTHER_DEVICES})(?![a-z]))"
)
_CATCHES = re.compile(r"\b(Import|ModuleNotFound|Attribute)Error\b|\b(Base)?Exception\b")


class Caution(enum.IntEnum):
    NONE = 0
    LIKELY = 1
    """The code around it probably tests the environment."""
    CERTAIN = 2


@dataclass(frozen=True)
class Source:
    values: Mapping[str, Sequence[ast.expr]]
    """All that the file assigns to each variable or attribute."""
    is_program: bool


@dataclass(frozen=True)
class Guard:
    """A condition, `try` or `with` around some code. Few are ever needed, so it is judged late."""

    node: ast.AST
    outer: Guard | None
    source: Source

    def caution(self, is_call: bool) -> Caution:
        found, guard = Caution.NONE, self.outer
        while guard:
            found, guard = max(found, guard._own[is_call]), guard.outer
        return max(found, self._own[is_call])

    def tests_environment(self) -> bool:
        """Unlike `caution`, it leaves out `try`, which far from a use says little about it."""
        guard: Guard | None = self
        while guard and not (isinstance(guard.node, ast.expr) and any(guard._own)):
            guard = guard.outer
        return guard is not None

    @functools.cached_property
    def _own(self) -> tuple[Caution, Caution]:
        """The caution against a missing name, and against a call that is refused."""
        if isinstance(self.node, ast.Try):
            handlers = self.node.handlers
            caught = " ".join(ast.unparse(h.type) if h.type else "Exception" for h in handlers)
            if _CATCHES.search(caught):
                return Caution.CERTAIN, Caution.CERTAIN
            return Caution.NONE, Caution.CERTAIN if "TypeError" in caught else Caution.NONE
        if isinstance(self.node, ast.withitem):
            found = Caution.CERTAIN if "suppress(" in ast.unparse(self.node) else Caution.NONE
        else:
            found = self._of_condition()
        return found, found

    def _of_condition(self) -> Caution:
        text = ast.unparse(self.node)
        if self.source.is_program and text == "__name__ == '__main__'":
            return Caution.NONE
        if _CAUTIOUS.search(text):
            return Caution.CERTAIN
        likely = _SUGGESTS.search(text) or self._inspects(self.node, 2)
        return Caution.LIKELY if likely else Caution.NONE

    def _inspects(self, node: ast.AST, depth: int) -> bool:
        """Whether it looks at a version or a signature, itself or through variables."""
        if _INSPECTS.search(ast.unparse(node)):
            return True
        names = {getattr(n, "id", None) or getattr(n, "attr", "") for n in ast.walk(node)}
        # A variable that is set in many places is no flag.
        values = (v for name in names if len(v := self.source.values.get(name, ())) <= 3)
        return depth > 0 and any(self._inspects(e, depth - 1) for each in values for e in each)


def guards_of(node: ast.AST, part: str) -> Sequence[ast.AST]:
    """Returns what may catch a failure in this part of the node, or keep the part from running."""
    match node:
        case ast.If() | ast.IfExp() if part != "test":
            return [node.test]
        case ast.BoolOp():
            return node.values[:1]
        case ast.Try() if part != "finalbody":
            return [node]
        case ast.With() if part == "body":
            return node.items
        case ast.Match() if part == "cases":
            return [node.subject]
    return []


def early_exit(node: ast.AST) -> ast.expr | None:
    """Returns the condition under which the statements after this one do not run."""
    match node:
        case ast.If(test, [*_, ast.Return() | ast.Raise() | ast.Continue()]) | ast.Assert(test):
            return test
    return None

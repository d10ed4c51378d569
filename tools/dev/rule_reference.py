"""Writes docs/rules.md from the docstrings and `doc` attributes of tools/rules."""

import argparse
import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path

_PUBLIC = ("verl_image", "native_package", "verl_suites", "verlforge_repositories")
_INTRODUCTION = """# Rule reference

`tools/bazel run //tools:rule_reference` writes this page from the Starlark source.
The macros and the module extension are public. The rules and providers are listed so that you can
read what `bazel query` prints; they cannot be loaded, and may change in any release."""
_SECTIONS = {
    "def": "Macros",
    "module_extension": "Module extension",
    "rule": "Rules",
    "provider": "Providers",
}


def reference(rules: Path) -> str:
    files = [file for file in rules.rglob("*.bzl") if file.name != "no_compiler.bzl"]
    statements = [s for file in files for s in ast.parse(file.read_bytes()).body]
    values = {ast.unparse(s.targets[0]): s.value for s in statements if isinstance(s, ast.Assign)}
    entries: dict[str, dict[str, str]] = {kind: {} for kind in _SECTIONS}
    for macro in (s for s in statements if isinstance(s, ast.FunctionDef) and s.name in _PUBLIC):
        text, _, arguments = str(ast.get_docstring(macro)).partition("\n\nArgs:")
        arguments = re.sub(r"\n  (\w+):", r"\n- `\1`:", re.sub(r"\n {4}", " ", arguments))
        entries["def"][macro.name] = f"`{macro.name}({ast.unparse(macro.args)})`\n\n{text}"
        entries["def"][macro.name] += "\n" * bool(arguments) + arguments
    for name, call in values.items():
        if isinstance(call, ast.Call) and (kind := ast.unparse(call.func)) in entries:
            fields = (line for k in call.keywords for line in _fields(k.value, values))
            entries[kind][name] = "\n".join([_doc(call), "", *sorted(fields)])
    parts = [_INTRODUCTION]
    for kind, title in _SECTIONS.items():
        parts += [f"## {title}", *(f"### {n}\n\n{t}" for n, t in sorted(entries[kind].items()))]
    return "\n\n".join(part.strip() for part in parts) + "\n"


def _doc(node: ast.expr) -> str:
    if isinstance(node, ast.Call):
        [node] = [keyword.value for keyword in node.keywords if keyword.arg == "doc"]
    return str(ast.literal_eval(node))


def _fields(node: ast.expr, values: dict[str, ast.expr]) -> Iterator[str]:
    """Lists the public entries of a dictionary, which may be a union of named ones."""
    match values.get(ast.unparse(node), node):
        case ast.BinOp(left=left, right=right):
            yield from (*_fields(left, values), *_fields(right, values))
        case ast.Dict(keys=keys, values=items):
            for key, item in zip(keys, items, strict=True):
                if key and not (name := ast.literal_eval(key)).startswith("_"):
                    yield f"- `{name}`: {_doc(values.get(ast.unparse(item), item))}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace) -> None:
    workspace = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", "."))
    (workspace / "docs/rules.md").write_text(reference(workspace / "tools/rules"))

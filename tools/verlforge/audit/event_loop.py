"""Finds code that counts on `asyncio.get_event_loop()` to make a loop under uvloop's policy.

Such code often needs a GPU to be reached. So it is found by reading, and the two calls that it
makes are then run.
"""

import ast
import posixpath
import re
from collections.abc import Iterator

from verlforge.audit.finding import Finding
from verlforge.audit.jobs import Job, run_jobs
from verlforge.audit.python import Distribution, Python
from verlforge.audit.references import parsed
from verlforge.audit.subject import Subject

_CALLS = (
    "import asyncio, uvloop\n"
    "asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())\n"
    "asyncio.get_event_loop()"
)
_SETS_POLICY = re.compile(r"(?m)^( *)[\w.]*(set_event_loop_policy\(\s*uvloop\.|uvloop\.install\()")
_RUNS = ("run_until_complete", "run_forever")
_SECONDS = 60


def check_event_loops(subject: Subject, python: Python) -> Iterator[Finding]:
    if not (uvloop := python.installed.get("uvloop")):
        return
    [outcome] = run_jobs(subject.image, python.executable, [Job(_CALLS, _SECONDS)])
    if "RuntimeError" not in outcome.kinds:
        return
    chosen = subject.chosen
    for each in python.installed.values():
        wants_it = any(requirement.name == "uvloop" for requirement in each.requires)
        if (wants_it or each in chosen) and (found := sorted(_uses(subject, each))):
            doubtful, path, line = found[0]
            cause = (
                f"line {line}: it sets uvloop's policy and then calls asyncio.get_event_loop(), "
                f"which fails with uvloop {uvloop.version}: {outcome.message}"
            )
            fix = f"pin uvloop<0.22, or use a release of {each.name} that makes its own loop."
            yield Finding("smoke", each.name, path, cause, fix, doubtful)


def _uses(subject: Subject, distribution: Distribution) -> Iterator[tuple[bool, str, int]]:
    """Yields whether it is doubtful that the policy is set by then, the file and the line."""
    paths = (p for p in distribution.files if p.endswith(".py") and not re.search("/tests?/", p))
    sources = {path: subject.image.files.text(path) for path in paths}
    with_uvloop = {path: text for path, text in sources.items() if "uvloop" in text}
    setters = {p: found for p, text in with_uvloop.items() if (found := _SETS_POLICY.search(text))}
    on_import = [path for path, found in setters.items() if not found[1]]
    for path, text in sources.items():
        if "get_event_loop()" not in text or "set_event_loop(" in text:
            continue
        parents = (posixpath.dirname(p) + "/" for p in on_import if p.endswith("/__init__.py"))
        is_sure = path in setters or path.startswith(tuple(parents))
        if is_sure or on_import:
            yield from ((not is_sure, path, line) for line in unguarded_lines(text))


def unguarded_lines(source: str) -> list[int]:
    """Returns the lines that get a loop in order to run it, which shows that none is running."""
    tree, lines = parsed(source), []
    for scope in (n for n in ast.walk(tree) if isinstance(n, ast.Module | ast.FunctionDef)):
        calls = list(_calls(scope))
        names = {name for name, _ in calls}
        if names & set(_RUNS) and "is_running" not in names:
            lines += [line for name, line in calls if name == "get_event_loop"]
    return lines


def _calls(node: ast.AST) -> Iterator[tuple[str, int]]:
    """Yields a scope's calls of methods. It leaves out a `get_event_loop` whose error is caught."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            continue
        if isinstance(child, ast.Call) and isinstance(method := child.func, ast.Attribute):
            is_asyncio = isinstance(method.value, ast.Name) and method.value.id == "asyncio"
            if is_asyncio or method.attr != "get_event_loop":
                yield method.attr, child.lineno
        caught = [
            ast.unparse(h.type or ast.Name("Exception")) for h in getattr(child, "handlers", ())
        ]
        is_guarded = bool(re.search("RuntimeError|Exception", " ".join(caught)))
        yield from (c for c in _calls(child) if not (is_guarded and c[0] == "get_event_loop"))

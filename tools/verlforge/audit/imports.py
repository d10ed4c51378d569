"""Checks that each distribution imports for an unknown user, on a read-only root, offline."""

import posixpath
import stat
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath

from verlforge.audit.files import Files
from verlforge.audit.finding import Finding, Note, Result, some
from verlforge.audit.python import NEEDS_DRIVER, Distribution, Python
from verlforge.audit.subject import Subject

# Wheels ship these by oversight, and nobody imports them.
_STRAY = frozenset(
    {"benchmark", "benchmarks", "conftest", "doc", "docs", "example", "examples", "scripts"}
    | {"setup", "test", "testing", "tests", "tools"}
)
_LONGEST_MESSAGE = 300


def check_imports(subject: Subject) -> Iterator[Result]:
    if not (python := subject.python):
        yield Note(
            "imports", "", "Python, because there is none on PATH, or the image has no shell"
        )
        return
    yield from _check_permissions(subject, python)
    files = subject.image.files
    owners = {m: d for d in python.installed.values() for m in top_level(d, files, python)}
    torch = python.installed.get("torch")
    after_torch = [m for m, d in owners.items() if d != torch and torch in python.needed_by(d.name)]
    requests = [
        {"first": [], "modules": sorted(owners.keys() - set(after_torch))},
        {"first": ["torch"] * bool(after_torch), "modules": sorted(after_torch)},
    ]
    with ThreadPoolExecutor() as pool:
        answers = [a for part in pool.map(python.ask, ["imports"] * 2, requests) for a in part]
    # One fault may stop many imports. It is reported once, at the file that raised it.
    faults: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for answer in answers:
        module, owner = answer["module"], owners[answer["module"]]
        if NEEDS_DRIVER.search(answer["causes"]):
            yield Note("imports", owner.name, f"`import {module}`, which needs a GPU or its driver")
            continue
        in_packages = [frame for frame in answer["frames"] if _in_distribution(subject, frame)]
        file = in_packages[-1] if in_packages else owner.info
        package = subject.packages.name_of(file) if in_packages else owner.name
        faults[package, file, " ".join(answer["error"].split())[:_LONGEST_MESSAGE]].append(module)
    for (package, file, error), modules in faults.items():
        fix = f"pin {package} and its dependencies to compatible versions, or add what is missing."
        yield Finding("imports", package, file, f"importing {some(modules)} fails: {error}", fix)


def _in_distribution(subject: Subject, path: str) -> bool:
    package = subject.packages.of(path)
    return bool(package and package.kind == "python")


def top_level(distribution: Distribution, files: Files, python: Python) -> list[str]:
    """Returns its public packages and modules. Those in a namespace get their dotted name."""
    sites = sorted(python.sites, key=len, reverse=True)  # A .pth file may add a folder inside one.
    endings = (".py", *python.suffixes)
    found = set()
    for path in distribution.files:
        site = next((site for site in sites if path.startswith(f"{site}/")), "")
        if site.startswith(distribution.site) and path.endswith(endings) and files.resolve(path):
            *folders, filename = path.removeprefix(f"{site}/").split("/")
            stem, dot, suffix = filename.partition(".")
            for depth in range(1, len(folders) + 1):
                if files.resolve(posixpath.join(site, *folders[:depth], "__init__.py")):
                    found.add(".".join(folders[:depth]))
                    break
            else:
                is_library = dot + suffix == ".so" and stem.startswith("lib")
                found |= (
                    {stem} if dot + suffix in endings and not (folders or is_library) else set()
                )
    names = [name for name in found or distribution.top_level if _is_public(name)]
    # If it has an ordinary package, its folders without __init__.py are taken to hold data.
    return sorted([name for name in names if "." not in name] or names)


def _is_public(name: str) -> bool:
    parts = name.split(".")
    return all(part.isidentifier() and part[0] != "_" and part not in _STRAY for part in parts)


def _check_permissions(subject: Subject, python: Python) -> Iterator[Finding]:
    """The sandbox's user owns every file, so importing cannot reveal unreadable ones."""
    files = subject.image.files
    used = [files.resolve(python.executable) or "/"]
    used += [path for site in python.sites for path in files.below(site)]
    folders = {
        str(p) for path in [used[0], *python.sites] for p in PurePosixPath(path, "x").parents
    }
    closed: dict[str, list[str]] = defaultdict(list)
    for path in (path for path in {*used, *folders} if path in files.nodes):
        mode = files.nodes[path].mode
        if not mode & (stat.S_IXOTH if stat.S_ISDIR(mode) else stat.S_IROTH):
            closed[subject.packages.name_of(path)].append(path)
    for package, paths in closed.items():
        more = f", nor {len(paths) - 1} more" * (len(paths) > 1)
        cause = f"other users cannot read it{more}"
        yield Finding("imports", package, min(paths), cause, "run `chmod -R o+rX` on it.")

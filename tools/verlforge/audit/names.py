"""Checks that the names which chosen packages use from other packages exist.

A module that is not installed at all is an optional back end, and so is the file or function that
imports it: `Requires-Dist` says what must be there. A name that an installed package lacks is a
fault, unless that package defines it under a condition.
"""

import functools
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from packaging.utils import canonicalize_name

from verlforge.audit.finding import Finding, Note, Result, some
from verlforge.audit.imports import top_level
from verlforge.audit.python import NEEDS_DRIVER, Distribution, Python
from verlforge.audit.references import Reference, Target, conditional_names, references_in
from verlforge.audit.subject import Subject

_NOT_THE_PRODUCT = {"benchmarks", "examples", "test", "testing", "tests"}


@dataclass(frozen=True)
class _Uses:
    """The names that one distribution uses from others."""

    distribution: Distribution
    by_file: Mapping[str, list[Reference]]
    absent: set[str]
    """The top-level modules that it imports and the image lacks."""
    assigned: set[str]


def check_names(subject: Subject) -> Iterator[Result]:
    if not (python := subject.python):
        return
    files = subject.image.files
    providers = {m: d for d in python.installed.values() for m in top_level(d, files, python)}
    chosen = sorted({"verl", *map(canonicalize_name, subject.settings.packages)})
    for name in set(chosen) - python.installed.keys() - {"verl"}:
        yield Note("names", name, "its imports, because no such distribution is installed")
    uses = [
        _uses(subject, python, python.installed[name], providers)
        for name in chosen
        if name in python.installed
    ]
    targets = sorted({r.target for u in uses for found in u.by_file.values() for r in found})
    answers = {targets[answer["number"]]: answer for answer in python.ask("names", targets)}
    conditional = functools.cache(lambda path: conditional_names(files.text(path)))
    for target, answer in list(answers.items()):
        if "lacks" in answer and answer["lacks"] in conditional(answer["file"]):
            del answers[target]
            text = f"{answer['owner']}.{answer['lacks']}, which exists only with some back end"
            yield Note("names", "", text, optional=True)
    for each in uses:
        yield from _judge(each, answers, providers)


def _provider(module: str, providers: Mapping[str, Distribution]) -> Distribution | None:
    parts = module.split(".")
    prefixes = (".".join(parts[:length]) for length in range(len(parts), 0, -1))
    return next(filter(None, map(providers.get, prefixes)), None)


def _uses(
    subject: Subject, python: Python, own: Distribution, providers: Mapping[str, Distribution]
) -> _Uses:
    files = subject.image.files
    present = {
        p.rpartition("/")[2].partition(".")[0] for s in python.sites for p in files.children(s)
    }
    present |= sys.stdlib_module_names
    sites = [site for site in python.sites if site.startswith(own.site)]
    modules = [module.replace(".", "/") for module in top_level(own, files, python)]
    tops = [f"{site}/{module}" for site in sites for module in modules]
    by_file, absent, assigned = {}, set(), set()
    for path in (path for top in tops for path in [f"{top}.py", *files.below(top)]):
        if not path.endswith(".py") or _NOT_THE_PRODUCT & set(
            path.removeprefix(own.site).split("/")
        ):
            continue
        found = references_in(files.text(path))
        absent |= found.imported - present
        assigned |= found.assigned
        optional = {
            r.function
            for r in found.certain
            if r.target[0].partition(".")[0] not in present and r.is_import
        }
        by_file[path] = [
            reference
            for reference in found.certain
            if not {0, reference.function} & optional
            and _provider(".".join([reference.target[0], *reference.target[1]]), providers)
            not in (None, own)
        ]
    return _Uses(own, by_file, absent, assigned)


def _judge(
    uses: _Uses, answers: Mapping[Target, Mapping[str, Any]], providers: Mapping[str, Distribution]
) -> Iterator[Result]:
    package = uses.distribution.name
    places: dict[tuple[str, str], list[tuple[str, int]]] = defaultdict(list)
    unloadable: dict[bool, set[str]] = defaultdict(set)
    for path, references in uses.by_file.items():
        for reference in references:
            if not (answer := answers.get(reference.target)):
                continue
            if missing := _missing_name(uses, reference, answer):
                places[missing].append((path, reference.line))
            elif "error" in answer:
                unloadable[bool(NEEDS_DRIVER.search(answer["causes"]))].add(answer["reached"])
    for (owner, member), found in places.items():
        provider = _provider(f"{owner}.{member}", providers)
        other = f"{provider.name} {provider.version}" if provider else owner
        path, line = min(found)
        more = f" and {len(found) - 1} more" * (len(found) > 1)
        yield Finding(
            "names",
            package,
            path,
            f"line {line}{more}: {owner}.{member} does not exist in {other}",
            f"patch {package}, or pin it and {other.split()[0]} to compatible versions.",
        )
    if uses.absent:
        yield Note("names", package, f"back ends that need {some(uses.absent)}", optional=True)
    for needs_driver, modules in unloadable.items():
        why = "need a GPU or its driver" if needs_driver else "do not import here"
        yield Note("names", package, f"its uses of {some(modules)}, which {why}")


def _missing_name(
    uses: _Uses, reference: Reference, answer: Mapping[str, Any]
) -> tuple[str, str] | None:
    if "lacks" not in answer:
        missing = answer["missing"] or ""
        is_that_module = "." in missing and f"{reference.target[0]}.".startswith(f"{missing}.")
        return missing.rpartition(".")[::2] if is_that_module and reference.is_import else None
    member = answer["lacks"]
    # Private members differ between builds of one release, and a back end may add one: torch.npu.
    added_by_back_end = f"{answer['owner']}_{member}" in uses.absent
    excused = member in uses.assigned or member.startswith("_") or added_by_back_end
    return None if excused and not reference.is_import else (answer["owner"], member)

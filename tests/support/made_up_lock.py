"""Locks of made-up files that cannot be downloaded, for stacks whose servers are out of reach."""

import hashlib
from itertools import chain

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from verlforge.archive.python_layout import PythonLayout
from verlforge.config.definition import build_set, downloads_set, sources_set
from verlforge.config.locked_base import LockedBase
from verlforge.config.suite_lock import (
    SourcePin,
    SuiteLock,
    requests_of,
    source_digests,
    write_suite_lock,
)
from verlforge.config.suites import load_catalog
from verlforge.config.verl_config import load_config
from verlforge.core.lockfile import Lock, LockedFile, write_lock
from verlforge.core.model_pin import Pin

COMMIT = "0" * 40
_ENDINGS = {"deb": ".deb", "conda": ".conda", "wheel": ".whl"}


def _file(kind, name, **details):
    digest = hashlib.sha256(f"{kind} {name}".encode()).hexdigest()
    details = dict.fromkeys(("suite", "url", "commit"), "made-up") | details
    return LockedFile(kind, name, "1", name + _ENDINGS.get(kind, ".tar"), 1, digest, details)


def _packages(settings):
    return [
        *(_file("deb", text.partition("/")[0]) for text in ["libc6", *settings.debs]),
        *(_file("wheel", canonicalize_name(Requirement(text).name)) for text in settings.wheels),
    ]


def lock_stack(definition):
    stack = definition.stack
    sets = {"image": _packages(stack)}
    named = {file.name for file in sets["image"]} | {
        r.source.name for r in definition.recipes.values()
    }
    # These stand for the packages that others would have brought.
    patterns = [*(rule.package for rule in stack.prune), *chain(*stack.layers.values())]
    sets["image"] += [
        _file("deb", name) for name in {p.replace("*", "x") for p in patterns} - named
    ]
    sets["keys"] = [_file("file", f"{a.name}-key") for a in stack.apt.archives() if a.key]
    for recipe in definition.recipes.values():
        name, build = recipe.source.name, recipe.build
        kinds = ["git"] * bool(recipe.source.git) + ["sdist"] * bool(recipe.source.sdist)
        sets["image"] += (source := [_file(kind, name) for kind in kinds])
        sets[build_set(name)] = source + _packages(build)
        sets[sources_set(name)] = [_file("git", extra) for extra in build.sources]
        sets[downloads_set(name)] = [
            _file("file", f"{name}{n}") for n in range(len(build.downloads))
        ]
    if stack.base:
        layout = PythonLayout("usr/local", site="usr/local/site", program=stack.base.python[1:])
        paths = {"PATH": "/bin", "LD_LIBRARY_PATH": "/lib"}
        layers = [_file("blob", "layer", type="made up")]
        sets["base"] = LockedBase(
            _file("blob", "base", url="made up"), layers, layout, paths, {"ray": "0"}
        ).records()
    unique = {name: list(dict.fromkeys(files)) for name, files in sets.items()}
    write_lock(definition.lock_file, Lock(definition.requested(), unique))


def lock_suites(files):
    config, catalog = load_config(files.config), load_catalog(files.catalog)
    weights = [{"path": "model.safetensors", "size": 1, "sha256": "0" * 64}]
    pins = {
        request: Pin.from_json(
            {"kind": "model", "name": request.split()[1], "commit": COMMIT, "files": weights}
        )
        for request in requests_of(config, catalog)
    }
    requested, listed_for = source_digests(config)
    tests = {path: [] for path in [*catalog.files, *catalog.excluded_files]}
    write_suite_lock(SuiteLock(pins, SourcePin(requested, COMMIT, listed_for, tests)), files.lock)

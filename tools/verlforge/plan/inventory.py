"""The part of a plan from which the bill of materials and the audit are made."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from packaging.requirements import Requirement

from verlforge.config.definition import Definition, build_set, downloads_set, sources_set
from verlforge.config.locked_base import LockedBase
from verlforge.core.lockfile import IMAGE_SET, Lock


def audit_settings(definition: Definition) -> str:
    stack = definition.stack
    named = [
        *stack.audit.packages,
        *(Requirement(text).name for text in stack.wheels if not Requirement(text).marker),
        *(r.source.name for r in definition.recipes.values() if not r.build.install),
    ]
    return stack.audit.model_copy(update={"packages": named}).model_dump_json()


def materials(
    definition: Definition, lock: Lock, built: Mapping[str, str], checkouts: Collection[str]
) -> dict[str, Any]:
    """`built` has the label of each package that is built from source, by name."""
    stack, files = definition.stack, lock.files(IMAGE_SET, "deb", "conda", "wheel")
    base = LockedBase.of(lock)
    replaced = base.replaced_by(lock.files(IMAGE_SET)) if base else []
    return {
        "name": definition.name,
        "properties": {"vendor": stack.vendor, "architectures": ",".join(stack.architectures)},
        "distribution": stack.apt.distribution if stack.apt else "",
        "files": [file.to_json() for file in files],
        "built": [_built(definition, lock, n, label, checkouts) for n, label in built.items()],
        "base": base
        and {
            "repository": base.config.details["url"],
            "digest": base.config.version,
            "provides": {n: v for n, v in base.provides.items() if n not in {*replaced, *built}},
        },
    }


def _built(
    definition: Definition, lock: Lock, name: str, label: str, checkouts: Collection[str]
) -> dict[str, Any]:
    own = lock.files(build_set(name), "sdist", "git")
    described: dict[str, Any] = {"name": name, "label": label, "patches": [], "properties": {}}
    version = own[0].version if own else ""
    for folder, recipe in definition.recipes.items():
        if recipe.source.name == name:
            file, version = definition.recipe_file(folder), recipe.source.version
            patches = [file.parent / patch for patch in recipe.patches]
            texts = [
                (patch, patch.read_text(encoding="utf-8", errors="replace")) for patch in patches
            ]
            texts += [(file, json.dumps(edit.model_dump())) for edit in recipe.edits]
            source = recipe.source.folder or recipe.source.root_folder or ""
            if folder in checkouts:
                own, source = [], "a local checkout"
            described |= {
                "patches": [{"file": str(path), "text": text} for path, text in texts],
                "properties": {"recipe": str(file), "source": source},
            }
    sources = [*own, *lock.files(sources_set(name)), *lock.files(downloads_set(name))]
    return {**described, "version": version, "sources": [source.to_json() for source in sources]}

"""Says what takes an image's space, and what differs between two images."""

import filecmp
import stat
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from verlforge.audit.finding import some
from verlforge.audit.leaks import without_secrets
from verlforge.audit.subject import Subject

_SHOWN = 20


def space(subject: Subject) -> dict[str, Any]:
    """Returns the sizes of layers, packages and files in bytes, largest first."""
    files = Counter({path: node.size for path, node in subject.image.files.regular()})
    packages: Counter[str] = Counter()
    for path, size in files.items():
        packages[subject.packages.name_of(path)] += size
    steps = [s for s in subject.image.config.get("history") or [] if not s.get("empty_layer")]
    made_by = [str(step.get("created_by", "")) for step in steps] + [""] * len(subject.image.layers)
    layers = Counter(
        {
            f"{number}: {without_secrets(made_by[number - 1])[:70]}": layer.size
            for number, layer in enumerate(subject.image.layers, 1)
        }
    )
    return {
        "stored": layers.total(),
        "unpacked": files.total(),
        "layers": dict(layers.most_common()),
        "packages": dict(packages.most_common()),
        "files": dict(files.most_common(_SHOWN)),
    }


def space_lines(found: Mapping[str, Any]) -> Iterator[str]:
    yield f"{found['stored'] / 1e6:,.0f} MB stored, {found['unpacked'] / 1e6:,.0f} MB unpacked"
    for key, title in (("layers", "stored"), ("packages", "unpacked"), ("files", "unpacked")):
        yield f"\nThe largest {key}, in MB {title}:"
        yield from (
            f"{size / 1e6:10,.1f}  {name}" for name, size in list(found[key].items())[:_SHOWN]
        )


def differences(old: Subject, new: Subject) -> dict[str, Any]:
    """Gives each changed value as [old, new]. None stands for a value that is absent."""
    kept = {layer.digest for layer in old.image.layers}
    changed: dict[str, list[str]] = defaultdict(list)
    for path in sorted(old.image.files.nodes.keys() | new.image.files.nodes.keys()):
        if not _same_file(old, new, path):
            owner = new if path in new.image.files.nodes else old
            changed[owner.packages.name_of(path)].append(path)
    return {
        "new_layers": [layer.size for layer in new.image.layers if layer.digest not in kept],
        "settings": _changes(_settings(old), _settings(new)),
        "packages": _changes(_versions(old), _versions(new)),
        "files": dict(sorted(changed.items())),
    }


def difference_lines(found: Mapping[str, Any]) -> Iterator[str]:
    yield f"New layers: {len(found['new_layers'])}, {sum(found['new_layers']) / 1e6:,.1f} MB"
    for key in ("settings", "packages"):
        yield f"Changed {key}: {len(found[key])}"
        for name, (before, after) in found[key].items():
            yield f"  {name}: {before or 'absent'} -> {after or 'absent'}"
    yield f"Changed files: {sum(map(len, found['files'].values()))}"
    yield from (f"  {package}: {some(paths)}" for package, paths in found["files"].items())


def _changes(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, list[str | None]]:
    names = sorted({name for name, _ in old.items() ^ new.items()})
    return {
        name: [side.get(name) and without_secrets(side[name]) for side in (old, new)]
        for name in names
    }


def _versions(subject: Subject) -> dict[str, str]:
    return {f"{package.kind} {package.name}": package.version for package in subject.packages.all}


def _settings(subject: Subject) -> dict[str, str]:
    settings = subject.image.settings
    return {
        **{
            key: str(value)
            for key, value in settings.items()
            if value and key not in ("Env", "Labels")
        },
        **{f"Env {name}": f"{name}={value}" for name, value in subject.image.env.items()},
        **{f"Label {name}": str(value) for name, value in (settings.get("Labels") or {}).items()},
    }


def _same_file(old: Subject, new: Subject, path: str) -> bool:
    before, after = old.image.files.nodes.get(path), new.image.files.nodes.get(path)
    if not (before and after):
        return any(node and stat.S_ISDIR(node.mode) for node in (before, after))
    if before.mode != after.mode or not stat.S_ISREG(before.mode):
        targets = {side.image.files.link_target(path) for side in (old, new)}
        return before.mode == after.mode and len(targets) == 1
    return filecmp.cmp(before.tree + path, after.tree + path, shallow=False)

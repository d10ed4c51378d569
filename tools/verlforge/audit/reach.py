"""Follows a call or a module back through its distribution, to find the guards on the way."""

import ast
import functools
import json
import re
from collections.abc import Iterator
from urllib.parse import unquote

from verlforge.audit.call_sites import OTHER_PLATFORM, Module, Place, Reach, parse_module
from verlforge.audit.files import Files
from verlforge.audit.python import Distribution, Python

_NOT_THE_PRODUCT = re.compile(
    r"(^|/)(_?(tests?|testing|benchmarks?|examples?|docs?|scripts)/"
    r"|(setup|conftest|test_\w+|\w+_test)\.py)"
)
_OPTIONAL_PART = re.compile(r"backend|plugin|contrib|integration|experimental|vendor|3rd|third")
_PRIVATE = re.compile(r"\._(?!_main__)")
_CATCHES_IMPORT = re.compile(r"(Import|ModuleNotFound)Error|\b(Base)?Exception\b")
_MOST_STEPS = 12
_MOST_PLACES = 12
_MOST_MENTIONS = 25
_FEW_MODULES = 40
_FEW_METHODS = 10


class Code:
    """The Python files of one distribution. Only those that a text search finds are parsed."""

    def __init__(self, files: Files, python: Python, distribution: Distribution) -> None:
        self._files, self.distribution = files, distribution
        self._folders = [*sorted(python.sites, key=len, reverse=True), *self._checkout()]
        listed = [path for path in distribution.files if "/__editable__" not in path]
        if not any(path.endswith(".py") for path in listed):
            tops = [f"{f}/{top}" for f in self._folders for top in distribution.top_level]
            listed = [path for top in tops for path in [f"{top}.py", *files.below(top)]]
        self._sources = {
            path: file.read_bytes()
            for path in listed
            if path.endswith(".py")
            and not _NOT_THE_PRODUCT.search(self._relative(path))
            and (file := files.on_host(path))
        }
        self.module = functools.cache(self._parse)
        self._known: dict[tuple[str, str, str], Reach] = {}

    def _checkout(self) -> list[str]:
        """The folder of an editable install."""
        try:
            origin = json.loads(self._files.text(f"{self.distribution.info}/direct_url.json"))
            folder = unquote(origin["url"].removeprefix("file://"))
            return [folder] if origin["dir_info"]["editable"] else []
        except (ValueError, KeyError, TypeError, AttributeError):
            return []

    def _relative(self, path: str) -> str:
        folder = next((f for f in self._folders if path.startswith(f"{f}/")), "")
        return path.removeprefix(f"{folder}/")

    def _dotted(self, path: str) -> str:
        return self._relative(path).partition(".")[0].removesuffix("/__init__").replace("/", ".")

    def _parse(self, path: str) -> Module:
        return parse_module(self._sources[path])

    @property
    def is_small(self) -> bool:
        """A small package does one job. Most of a large one is for features that few people use."""
        return len(self._sources) <= _FEW_MODULES

    def mentioning(self, *words: str, among: list[str] | None = None) -> list[str]:
        needles, paths = (
            [word.encode() for word in words],
            self._sources if among is None else among,
        )
        return [path for path in paths if any(needle in self._sources[path] for needle in needles)]

    def matching(self, word: str, pattern: str) -> list[str]:
        search = re.compile(pattern.encode()).search
        return [path for path in self.mentioning(word) if search(self._sources[path])]

    def importers(self, path: str) -> Iterator[tuple[str, Place, str]]:
        """Gives each file and place that imports a module, and the name that it binds there."""
        dotted = self._dotted(path)
        word = dotted.rpartition(".")[2]
        for other in self.matching(word, rf"(?<!\w){re.escape(word)}\b"):
            for node, place in self.module(other).imports if other != path else ():
                for alias in node.names:
                    if f"{self._imported(other, node, alias)}.".startswith(f"{dotted}."):
                        yield other, place, alias.asname or alias.name

    def _imported(self, path: str, node: ast.Import | ast.ImportFrom, alias: ast.alias) -> str:
        if isinstance(node, ast.Import):
            return alias.name
        package = self._relative(path).split("/")[: -node.level] if node.level else []
        return ".".join(filter(None, [*package, node.module, alias.name]))

    def is_only_tried(self, path: str, steps: int = 2) -> bool:
        """Whether the distribution imports the module, and always goes on if that fails."""
        places = list(self.importers(path)) if steps else []
        return bool(places) and all(
            _CATCHES_IMPORT.search(place.caught)
            or (not place.functions and self.is_only_tried(other, steps - 1))
            for other, place, _ in places
        )

    def is_in_front(self, path: str, place: Place) -> bool:
        """Whether it runs as the top-level package is imported, or in a function of that."""
        if not place.functions:
            return "." not in self._dotted(path)
        name = place.functions[0].name
        return not (place.owner or name.startswith("_")) and self._is_exported(path, name)

    def _is_exported(self, path: str, name: str) -> bool:
        dotted = self._dotted(path)
        top = f"{path.removesuffix(self._relative(path))}{dotted.partition('.')[0]}/__init__.py"
        return "." not in dotted or any(
            self._imported(top, node, alias) in (f"{dotted}.{name}", f"{dotted}.*")
            for node, place in (self.module(top).imports if top in self._sources else ())
            if place == Place()
            for alias in node.names
        )

    def reach(self, path: str, place: Place, steps: int = _MOST_STEPS) -> Reach:
        """Leaves the handlers around the place itself to the caller, which knows the exception."""
        function = place.functions[-1].name if place.functions else ""
        names = f"{self._relative(path)} {place.owner} {function}"
        if not place.reach or OTHER_PLATFORM.search(names):
            return Reach.GUARDED
        if (key := (path, place.owner * bool(function), function)) not in self._known:
            if not steps or (len(self._known) > _MOST_PLACES and not self.is_small):
                return Reach.CONDITIONAL
            self._known[key] = Reach.GUARDED  # A cycle is no way in.
            is_constructor = function in ("__init__", "__new__", "__call__", "__enter__")
            name = place.owner if is_constructor else function
            self._known[key] = (
                self._function_reach(path, name, place, steps - 1)
                if function
                else self._module_reach(path, steps - 1)
            )
        return min(place.reach, self._known[key])

    def _best(self, uses: list[tuple[str, Place]], steps: int) -> Reach:
        best = Reach.GUARDED
        # A use at a module's top level is the quickest to follow.
        for path, place in sorted(uses, key=lambda use: len(use[1].functions)):
            if best < place.reach and not place.caught.strip():
                best = max(best, self.reach(path, place, steps))
        return best

    def _module_reach(self, path: str, steps: int) -> Reach:
        dotted = self._dotted(path)
        if "." not in dotted:
            return Reach.CERTAIN
        word = dotted.rpartition(".")[2]
        if len(self.mentioning(word)) > _MOST_MENTIONS and not self.is_small:
            return Reach.CONDITIONAL
        if uses := [(other, place) for other, place, _ in self.importers(path)]:
            return self._best(uses, steps)
        is_aside = _OPTIONAL_PART.search(dotted) or _PRIVATE.search(dotted)
        return Reach.CONDITIONAL if is_aside else Reach.CERTAIN

    def _function_reach(self, path: str, name: str, place: Place, steps: int) -> Reach:
        is_public = not name.startswith("_") and len(place.functions) == 1
        if is_public and place.owner in ("", name) and self._is_exported(path, name):
            return Reach.CERTAIN
        # Callers are found by name alone, so they may mean another module's function.
        if not (limit := self.reach(path, Place(), steps)):
            return limit
        paths = self.matching(name, rf"(?<!\w){re.escape(name)}\(")
        if len(paths) > _MOST_MENTIONS:
            return Reach.CONDITIONAL
        calls = ((other, *pair) for other in paths for pair in self.module(other).calls)
        if uses := [(other, caller) for other, call, caller in calls if _is_named(call, name)]:
            return min(limit, self._best(uses, steps))
        # Nothing in the distribution calls it, so its users do.
        classes = (n for n in self.module(path).tree.body if isinstance(n, ast.ClassDef))
        is_one_of_many = any(c.name == place.owner and len(c.body) > _FEW_METHODS for c in classes)
        is_offered = is_public and not (is_one_of_many or _PRIVATE.search(self._dotted(path)))
        return limit if is_offered else Reach.CONDITIONAL


def _is_named(call: ast.Call, name: str) -> bool:
    return name in (getattr(call.func, "id", ""), getattr(call.func, "attr", ""))


def in_use(python: Python, chosen: list[Distribution]) -> list[Distribution]:
    """The chosen distributions and all that they require."""
    return list(dict.fromkeys(other for each in chosen for other in python.needed_by(each.name)))

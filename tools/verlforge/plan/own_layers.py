"""Plans the layers above the packages: a stack's `files` and `links`, its `copy` and its `run`."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from verlforge.config.definition import Definition
from verlforge.config.dockerfile_keys import Copy
from verlforge.config.source_paths import TARGET_LABEL, path_of
from verlforge.config.workspace import real_path, watched
from verlforge.core.errors import UserError
from verlforge.plan.image_settings import SettingsPlanner
from verlforge.plan.starlark import as_json
from verlforge.plan.targets import CopyLayer, RunLayer, SharedTargets, TopLayer
from verlforge.plan.workspace_files import Request


class OwnLayersPlanner:
    def __init__(
        self, definition: Definition, settings: SettingsPlanner, targets: SharedTargets
    ) -> None:
        self._definition, self._stack = definition, definition.stack
        self._settings, self._targets = settings, targets
        self._paths = self._expanded_paths()
        self.named_owners = {
            owner: self._where("copy", text)
            for text in self._paths["copy"].values()
            if (owner := self._stack.copy[text].owner) and not owner.replace(":", "").isdecimal()
        }
        """The owners that need the image's /etc/passwd, each with a line that has it."""

    @property
    def count(self) -> int:
        """The number of layers beside the one that every image has."""
        return bool(self._paths["copy"]) + len(self._stack.run)

    def on_top_of(self, below: Sequence[str], base: str | None) -> list[str]:
        """Returns all layers of the image. No name depends on a line's number."""
        layers, add = list(below), self._targets.add
        top, positions = self._top()
        layer = TopLayer([*layers], as_json(top), as_json(positions))
        layers.append(add("_layer/top", layer))
        if self._paths["copy"]:
            layers.append(add("_layer/copy", self._copy([*layers])))
        for number in range(len(self._stack.run)):
            layers.append(add("_layer/run", self._step(number, [*layers], base)))
        return layers

    def warnings(self) -> Iterator[str]:
        for path, text in self._definition.own.files.items():
            if not re.fullmatch(r"(//)?[\w.][\w./:+@-]{0,200}", name := text.strip()):
                continue
            in_folder = f"{self._definition.stack_file.parent}/{name}"
            from_top = name.replace(":", "/").lstrip("/")
            for source, file in ((name, in_folder), (f"//{from_top}", from_top)):
                normal = posixpath.normpath(file)
                if not normal.startswith("..") and real_path(watched(Path(normal))).is_file():
                    yield (
                        f"{self._where('files', path)} holds the words '{name}', and not the file "
                        f"{normal}. For that file, write `copy: {{{path}: {source}}}` instead."
                    )
                    break

    def _where(self, key: str, text: str) -> str:
        return f"{self._settings.positions.of(key, text)}: {key}: {text}"

    def _expanded_paths(self) -> dict[str, dict[str, str]]:
        """Gives each path of these keys with the text that stands for it.

        Of two for one path, a variant's replaces the one that it inherits.
        """
        positions, stack = self._settings.positions, self._stack
        keys = {"files": list(stack.files), "links": list(stack.links), "copy": list(stack.copy)}
        entries = [(key, text) for key, texts in keys.items() for text in texts]
        paths: dict[tuple[str, str], str] = {}
        chosen: dict[str, tuple[str, str]] = {}
        for key, text in sorted(entries, key=lambda entry: positions.rank(*entry)):
            where = self._where(key, text)
            path = self._settings.path(text, where)
            if key == "copy" and text.endswith("/"):
                path = f"{path.rstrip('/')}/"
            elif path == "/" and key != "copy":
                raise UserError(f"{where} is the root folder.", "add the name of the file or link.")
            if (first := chosen.get(path)) and positions.rank(*first) == positions.rank(key, text):
                raise UserError(
                    f"{where}: {path} is also set by {self._where(*first)}.", "keep one of the two."
                )
            paths[key, text], chosen[path] = path, (key, text)
        return {
            key: {
                paths[key, text]: text for text in texts if chosen[paths[key, text]] == (key, text)
            }
            for key, texts in keys.items()
        }

    def _top(self) -> tuple[dict[str, object], dict[str, str]]:
        stack, settings, links = self._stack, self._settings, {}
        for path, text in self._paths["links"].items():
            links[path] = settings.expand(stack.links[text], where := self._where("links", text))
            if not 0 < len(links[path].encode()) <= 2048:
                raise UserError(
                    f"{where}: the link's target is empty or too long.",
                    "write the path that the link leads to.",
                )
        positions = {
            path: self._where(key, text)
            for key in ("files", "links")
            for path, text in self._paths[key].items()
        }
        if stack.workdir:
            positions["workdir"] = f"{settings.positions.of('workdir')}: workdir"
        return {
            "files": {path: stack.files[text] for path, text in self._paths["files"].items()},
            "links": links,
            # Steps make it when they need it, so that an earlier one can make it in its own way.
            "workdir": "/" if stack.run else settings.workdir or "/",
            "search_path": settings.env["PATH"],
        }, positions

    def _copy(self, below: list[str]) -> CopyLayer:
        sources: list[str] = []
        copies, positions = [], []
        for path, text in self._paths["copy"].items():
            copy, where = self._stack.copy[text], self._where("copy", text)
            label, is_packed = self._source(copy, where)
            if label not in sources:
                sources.append(label)
            positions.append(where)
            copies.append(
                {
                    "destination": path,
                    "source": sources.index(label),
                    "is_packed": is_packed,
                    "file_name": re.split("[/:]", copy.source)[-1],
                    "mode": int(copy.mode, 8) if copy.mode else None,
                    "owner": copy.owner or "",
                    "exclude": copy.exclude,
                }
            )
        return CopyLayer(below, sources, as_json(copies), list(self.named_owners), positions)

    def _source(self, copy: Copy, where: str) -> tuple[str, bool]:
        """Returns a label, and whether it is that of an archive of the workspace's files."""
        text, targets = copy.source, self._targets
        if text.startswith("@"):
            repository, _, target = text.partition("//")
            package, _, name = target.partition(":")
            name = name or posixpath.basename(package) or repository.lstrip("@")
            return f"{repository}//{package}:{name}", False
        package, colon, name = text.partition(":")
        path = Path(posixpath.normpath(path_of(package) / name.lstrip("/")))
        if (real := real_path(watched(path))).is_dir() or real.is_file():
            return targets.from_workspace(Request("copy", str(path), list(copy.exclude))), True
        build_files = [real_path(watched(path_of(package) / f)) for f in ("BUILD.bazel", "BUILD")]
        if colon and re.fullmatch(TARGET_LABEL, text) and any(map(Path.is_file, build_files)):
            return f"{targets.own}{text}", False
        fix = "correct the path. It is relative to the stack's folder, or with // to the workspace."
        if re.search(r"[*?\[]", text):
            fix = "name the folder, and choose its files with `exclude: ['*', '!PATTERN']`."
        elif not colon:
            fix += " A target's label needs its colon, as in //tools/mine:binary."
        raise UserError(f"{where}: there is no file or folder {path}.", fix)

    def _step(self, number: int, below: list[str], base: str | None) -> RunLayer:
        step, settings = self._stack.run[number], self._settings
        position, command = settings.positions.of("run", number), step.command
        where = f"{position}: run"
        workdir = settings.path(step.workdir, where) if step.workdir else settings.workdir
        is_last = number == len(self._stack.run) - 1
        spec = {
            "command": ["/bin/sh", "-c", command] if isinstance(command, str) else command,
            "user": step.user or "",
            "workdir": workdir or "",
            "final_workdir": (is_last and workdir != settings.workdir and settings.workdir) or "/",
            "env": settings.env_with(step.env, where),
            "named_owners": list(self.named_owners),
        }
        return RunLayer(below, base, as_json(spec), position)

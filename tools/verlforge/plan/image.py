"""Turns a stack and its lock into shared targets, and the plan of the image that uses them."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatchcase

from verlforge.config.definition import Definition
from verlforge.config.native import THIRD_PARTY
from verlforge.config.source_paths import is_label
from verlforge.config.workspace import is_borrowed
from verlforge.core.errors import UserError
from verlforge.core.lockfile import IMAGE_SET, KEYS_SET, Lock, LockedFile
from verlforge.plan.grouping import group_into_layers
from verlforge.plan.image_settings import SettingsPlanner
from verlforge.plan.image_specs import AptSource, Prune
from verlforge.plan.inventory import audit_settings, materials
from verlforge.plan.native import BuildPlanner
from verlforge.plan.own_layers import OwnLayersPlanner
from verlforge.plan.preflight import Preflight, plan_preflight
from verlforge.plan.starlark import as_json
from verlforge.plan.targets import BaseLayers, DpkgLayer, PackageLayer, SharedTargets


@dataclass(frozen=True)
class RecipeUse:
    """What `native_package` must know of one image's build of its folder."""

    build: str
    files: list[str]
    source_folder: str


@dataclass(frozen=True)
class Parts:
    """The attributes of `image_parts` that are not labels."""

    config: str
    notice: str
    prune_patterns: list[str]
    stack_file: str
    named_users: str
    stamped_labels: str
    warnings: list[str]


@dataclass(frozen=True)
class ImagePlan:
    """What `verl_image` reads. Labels are relative to the package of the shared targets."""

    vendor: str
    native: dict[str, RecipeUse]
    borrowed: list[str]
    """The folders of `native` that are verlforge's, in another workspace."""
    sdists: dict[str, str]
    built: dict[str, str]
    """The label of each package that is built from source, with a recipe or without."""
    base: str | None
    layers: list[str]
    parts: Parts
    audit: str
    materials: str
    preflight: Preflight
    error: str = field(default="", init=False)


class Planner:
    def __init__(
        self,
        definition: Definition,
        lock: Lock,
        targets: SharedTargets,
        checkouts: Collection[str] = (),
    ) -> None:
        definition = definition.as_locked(lock)
        recipes = {
            folder: recipe.for_another_source() if folder in checkouts else recipe
            for folder, recipe in definition.recipes.items()
        }
        self._definition = definition = replace(definition, recipes=recipes)
        self._stack = definition.stack
        self._lock, self._targets, self._checkouts = lock, targets, checkouts
        self._builds = BuildPlanner(definition, lock, targets)
        self._native = {name for name, _ in definition.native_names()}
        self._files = self._image_files()
        self._built: dict[str, str] = {}
        local = ", ".join(folder for folder in definition.recipes if folder in checkouts)
        notices = [self._stack.notice, local and f"Built from a local checkout: {local}."]
        self._notice = " ".join(filter(None, notices))
        self._settings = SettingsPlanner(definition, self._builds, self._notice)
        self._own = OwnLayersPlanner(definition, self._settings, targets)

    def plan(self) -> ImagePlan:
        definition, builds, native = self._definition, self._builds, {}
        for folder, recipe in definition.recipes.items():
            build = builds.native(folder, self._checkouts)
            label = self._built[recipe.source.name] = builds.add_native(folder, build)
            own_files = [name for name in build.patches + build.files if not is_label(name)]
            native[folder] = RecipeUse(label, own_files, build.source_folder)
        self._built |= {p.name: builds.add_project(at) for at, p in definition.projects.items()}
        sources = self._lock.files(IMAGE_SET, "sdist", "git")
        unbuilt = [file for file in sources if file.name not in self._built]
        self._built |= (sdists := {file.name: builds.add_sdist(file) for file in unbuilt})
        patterns = [p for r in definition.own.prune for p in r.paths + r.other_architectures_in]
        bill = materials(definition, self._lock, self._built, self._checkouts)
        return ImagePlan(
            vendor=self._stack.vendor,
            native=native,
            borrowed=[folder for folder in native if is_borrowed(THIRD_PARTY / folder)],
            sdists=sdists,
            built=self._built,
            base=builds.base_label,
            layers=self._layers(),
            parts=Parts(
                config=as_json(asdict(self._settings.config())),
                notice=self._notice,
                prune_patterns=list(map(self._settings.expand, patterns)),
                stack_file=str(definition.stack_file),
                named_users=self._named_users(),
                stamped_labels=as_json(self._settings.stamped_labels()),
                warnings=[*self._settings.warnings(), *self._own.warnings()],
            ),
            audit=audit_settings(definition),
            materials=as_json(bill),
            preflight=plan_preflight(
                definition, self._lock, self._built, self._targets, self._checkouts
            ),
        )

    def _named_users(self) -> str:
        user, owners = self._stack.user or "", list(self._own.named_owners.items())
        user = "" if user.replace(":", "").isdecimal() else user
        if not (user or owners):
            return "{}"
        where = f"{self._settings.positions.of('user')}: user"
        return as_json({"user": user, "where": where, "owners": owners})

    def _image_files(self) -> list[LockedFile]:
        """A native package counts as an sdist, or as a file if it does not become a wheel."""
        files = [
            replace(file, kind="sdist") if file.kind == "git" else file
            for file in self._lock.files(IMAGE_SET, "deb", "conda", "wheel", "sdist", "git")
            if not (file.kind in ("sdist", "git") and file.name in self._native)
        ]
        for recipe in self._definition.recipes.values():
            kind = "file" if recipe.build.install else "sdist"
            files.append(LockedFile(kind, recipe.source.name, recipe.source.version, "", 0, ""))
        for project in self._definition.projects.values():
            files.append(LockedFile("sdist", project.name, project.version or "", "", 0, ""))
        return files

    def _check_package_patterns(self) -> None:
        own, stack_file = self._definition.own, self._definition.stack_file
        patterns = [("prune", rule.package) for rule in own.prune]
        patterns += [(f"layers.{g}", text) for g, texts in own.layers.items() for text in texts]
        for key, pattern in patterns:
            if not any(fnmatchcase(file.name, pattern) for file in self._files):
                raise UserError(
                    f"{stack_file}: {key}: '{pattern}' matches no package in the image.",
                    "remove it, or spell it as the lock spells the package's name.",
                )

    def _layers(self) -> list[str]:
        self._check_package_patterns()
        stack, base, add = self._stack, self._builds.base, self._targets.add
        count, stack_file = len(base.layers) if base else 0, self._definition.stack_file
        groups = group_into_layers(
            self._files, self._native, stack.layers, stack_file, count, self._own.count
        )
        packed = [self._package_layer(name, members) for name, members in groups.items()]
        layers = [add("_layer/base", layer) for layer in self._base_layers()]
        if system := [add(f"_layer/{layer.title}", layer) for layer in packed if layer.system]:
            layers += [*system, add("_layer/dpkg", self._dpkg_layer([*layers, *system]))]
        layers += [add(f"_layer/{layer.title}", layer) for layer in packed if not layer.system]
        return self._own.on_top_of(layers, self._builds.base_label)

    def _base_layers(self) -> list[BaseLayers]:
        if not (base := self._builds.base):
            return []
        descriptors = [
            as_json(
                {"name": "base", "digest": f"sha256:{blob.sha256}", "size": blob.size}
                | {"mediaType": blob.details["type"]}
            )
            for blob in base.layers
        ]
        replaced = base.replaced_by(self._files)
        return [BaseLayers(self._builds.base_label, replaced, asdict(base.python), descriptors)]

    def _dpkg_layer(self, below: list[str]) -> DpkgLayer:
        keys = {self._targets.download(key): key.name for key in self._lock.files(KEYS_SET)}
        archives = self._stack.apt.archives() if self._stack.apt else []
        sources = [
            AptSource(a.name, a.url, a.suites, a.components, a.keyring, key, a.priority)
            # A base image has its distribution's source already.
            for a in (archives[1:] if self._stack.base else archives)
            for key in [f"{a.name}-key" if a.key else ""]
        ]
        debs = self._targets.downloads(self._lock.files(IMAGE_SET, "deb"))
        return DpkgLayer(below, debs, as_json(list(map(asdict, sources))), keys)

    def _package_layer(self, title: str, members: list[LockedFile]) -> PackageLayer:
        packages = {}
        for file in members:
            is_built = file.kind in ("sdist", "file")
            label = self._built[file.name] if is_built else self._targets.download(file)
            name = f"{file.name} {file.version} ({file.kind})"
            packages[label] = {"name": name, "prune": self._prune(file)}
        # These lie under dpkg's layer, whose ldconfig must see their libraries.
        system = members[0].kind in ("deb", "file")
        settings = as_json(list(packages.values()))
        python, root = asdict(self._builds.layout), None if system else self._builds.bytecode_root()
        return PackageLayer(title, system, list(packages), settings, python, root)

    def _prune(self, file: LockedFile) -> Prune:
        rules = [rule for rule in self._stack.prune if fnmatchcase(file.name, rule.package)]
        paths = [self._settings.expand(path) for rule in rules for path in rule.paths]
        folders = [
            self._settings.expand(path) for rule in rules for path in rule.other_architectures_in
        ]
        # Unused architectures are left out, so that images for different GPUs share the layer.
        return Prune(paths, folders, self._stack.architectures if folders else [])

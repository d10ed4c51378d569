"""Turns the configuration into plain data from which Starlark declares the suites."""

import dataclasses
import json
import os
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from verlforge.config.definition import load_definition
from verlforge.config.lineage import IMAGES, StackLocation
from verlforge.config.source_set import SourceSet
from verlforge.config.suite_files import SuiteFiles
from verlforge.config.suite_lock import locked_source, read_suite_lock, requests_of
from verlforge.config.suites import FileRecord, load_catalog
from verlforge.config.test_files import find_tests
from verlforge.config.verl_config import load_config
from verlforge.config.workspace import VERLFORGE, inside, is_borrowed, watched, watched_paths
from verlforge.core.errors import UserError, explained, run_main
from verlforge.core.lockfile import IMAGE_SET
from verlforge.plan.checkouts import configured_checkouts
from verlforge.plan.install_report import installed_versions, report_command
from verlforge.plan.suite_specs import DetectedGpus, ExcludedFile, PlannedTest, SuitePlan, TreePart
from verlforge.sandbox.gpus import find_gpus


@dataclasses.dataclass(frozen=True)
class Checkout:
    folder: str
    setting: str
    """The variable that names the folder, as errors show it."""


def checkout_to_test(environ: Mapping[str, str]) -> Checkout | None:
    if folder := os.path.expanduser(environ.get("VERL_CHECKOUT", "")):
        return Checkout(folder, f"VERL_CHECKOUT={folder}")
    if path := configured_checkouts(environ).get("verl"):
        return Checkout(str(path), f"VERLFORGE_CHECKOUTS=verl={path}")
    return None


class SuitePlanner:
    """The workspace must be the working directory."""

    def __init__(
        self, source_set: SourceSet = SourceSet.DEFAULT, checkout: Checkout | None = None
    ) -> None:
        self._source_set, self._files = source_set, SuiteFiles.of(source_set)
        self._config = load_config(self._files.config)
        self._catalog = load_catalog(self._files.catalog)
        self._lock = read_suite_lock(self._files.lock)
        self._checkout = checkout
        self._versions = self._locked_versions(self._catalog.images.cpu)
        self._source, self._found = self._choose_source()

    def plan(self) -> SuitePlan:
        config, catalog = self._config, self._catalog
        tests = [self._test(f"{config.test_dir}/{p}", r, False) for p, r in self._records().items()]
        tests += [self._test(path, record, True) for path, record in catalog.own_files.items()]
        required = [_tree_path(request) for request in requests_of(config, catalog)]
        needed = sorted({*required, *(path for test in tests for path in test.tree)})
        images = catalog.images.model_dump(exclude_none=True)
        return SuitePlan(
            source=self._source,
            catalog=str(self._files.catalog),
            test_dir=config.test_dir,
            env_vars=config.env_vars,
            ci_cache=config.ci_model_cache,
            images=images,
            image_labels={use: [is_borrowed(IMAGES / name), name] for use, name in images.items()},
            gpus=_detect_gpus(),
            tests=tests,
            excluded_files={
                f"{config.test_dir}/{path}": ExcludedFile(**exclusion.model_dump())
                for path, exclusion in catalog.excluded_files.items()
                if self._found is None or path in self._found
            },
            required=required,
            tree={path: self._pin(path, path in required) for path in needed},
            install_report=[
                [command, report_command(command, self._versions)]
                for command in config.install_commands
            ],
        )

    def _locked_versions(self, image: str) -> dict[str, str]:
        """Only the report of `install_commands` needs the image's lock."""
        watched(IMAGES)
        stack_file = watched(StackLocation.of(image, self._source_set).stack_file)
        if stack_file.exists() and not self._config.install_commands:
            return {}
        lock = load_definition(image, self._source_set).current_lock()
        return installed_versions(lock.files(IMAGE_SET))

    def _choose_source(self) -> tuple[dict[str, str], Mapping[str, list[str]] | None]:
        """Returns the source, and its test files if they are known without building anything."""
        config = self._config
        if checkout := self._checkout:
            tests = Path(checkout.folder, config.test_dir)
            if not (
                tests.is_absolute() and tests.is_dir() and Path(checkout.folder, "verl").is_dir()
            ):
                raise UserError(
                    f"{checkout.setting} has no verl/ and {config.test_dir}/.",
                    "give the absolute path of the top folder of a verl checkout.",
                )
            source = {
                "kind": "checkout",
                "folder": checkout.folder,
                "description": "a local checkout",
            }
            return source, find_tests(tests, config.model_names())
        if config.repo_url:
            pin = locked_source(self._lock, config, self._files)
            description = f"git {config.repo_tag} (commit {pin.commit})"
            source = {"kind": "git", "url": config.repo_url, "commit": pin.commit}
            return {**source, "description": description}, pin.tests
        return {"kind": "image", "description": "the image's own verl, from PyPI's sdist"}, None

    def _records(self) -> dict[str, FileRecord]:
        catalog = self._catalog
        if both := sorted(catalog.files.keys() & catalog.excluded_files.keys()):
            raise UserError(
                f"{self._files.catalog} both runs and excludes {', '.join(both)}.",
                "list each of those files under only one of `files` and `excluded_files`.",
            )
        records = dict(catalog.files)
        if catalog.repo_tag != self._config.repo_tag:
            # A file's needs carry over to another version of verl, but its expected results do not.
            unknown = {"cases": 1, "expected_failures": {}, "excluded_cases": {}}
            records = {path: record.model_copy(update=unknown) for path, record in records.items()}
        if self._found is None:
            return records
        chosen = {}
        for path, models in self._found.items():
            if path not in catalog.excluded_files:
                # In verl, the names of the files that need no GPU end in _on_cpu.py.
                guess = FileRecord(gpus=int(not path.endswith("_on_cpu.py")), timeout="long")
                record = records.get(path, guess)
                chosen[path] = record.model_copy(update={"models": [*record.models, *models]})
        return chosen

    def _test(self, path: str, record: FileRecord, own: bool) -> PlannedTest:
        tree = [f"models/{name}" for name in record.models]
        tree += [f"datasets/{name}" for name in record.datasets]
        return PlannedTest(
            **record.model_dump(exclude={"models", "datasets", "memory_gb"}),
            name=f"{'gpu' if record.gpus else 'cpu'}/{path.removesuffix('.py')}",
            file=path,
            own=own,
            memory_mb=int(record.memory_gb * 1024),
            tree=sorted(set(tree)),
        )

    def _pin(self, tree_path: str, required: bool) -> TreePart:
        """A model that is not locked fails only the targets that need it."""
        for request in requests_of(self._config, self._catalog):
            if _tree_path(request) == tree_path and request in self._lock.pins:
                return TreePart("", self._lock.pins[request])
        folder, _, name = tree_path.partition("/")
        files = self._files
        add = "" if required else f"add it to `required_{folder}` in {files.config}, then "
        error = UserError(f"{files.lock} does not pin {name}.", f"{add}{files.how_to_lock()}.")
        return TreePart(str(error))


def _tree_path(request: str) -> str:
    return request.partition("@")[0].replace(" ", "s/")


def _detect_gpus() -> DetectedGpus:
    for vendor in ("cuda", "rocm"):
        if (gpus := find_gpus(vendor)).models:
            return DetectedGpus(vendor, list(gpus.models), gpus.driver)
    return DetectedGpus("", [], "")


def _plan(environ: Mapping[str, str]) -> dict[str, Any]:
    """Never raises: a failure here must break only the suites, and not the whole workspace."""
    try:
        with explained():
            checkout = checkout_to_test(environ)
            return dataclasses.asdict(SuitePlanner(SourceSet.configured(), checkout).plan())
    except UserError as error:
        return {"error": str(error)}
    except Exception:
        problem = f"verlforge crashed while planning the suites:\n{traceback.format_exc().strip()}"
        fix = "undo the last change to the files in ci/, and report this traceback as a bug."
        return {"error": str(UserError(problem, fix))}


def main() -> None:
    with inside(Path.cwd()) as is_another:
        plans = {"main": _plan(os.environ)}
    if is_another:
        with inside(VERLFORGE):
            plans["verlforge"] = _plan({})
    print(json.dumps({**plans, "watched": watched_paths()}))


if __name__ == "__main__":
    run_main(main)

"""Checks, with no network, whether the locks of the models and of the tools are current."""

import re
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from verlforge.config.source_set import SourceSet
from verlforge.config.suite_files import SuiteFiles
from verlforge.config.suite_lock import locked_source, read_suite_lock, requests_of
from verlforge.config.suites import load_catalog
from verlforge.config.verl_config import load_config
from verlforge.config.yaml_file import load_yaml
from verlforge.core.errors import UserError
from verlforge.core.lockfile import read_lock
from verlforge.lock.pins import Pins
from verlforge.lock.toolchain import FOLDER, TOOLS_FILE, TOOLS_LOCK, Tools


def check_models(files: SuiteFiles) -> None:
    config, lock = load_config(files.config), read_suite_lock(files.lock)
    if changed := sorted(lock.pins.keys() ^ requests_of(config, load_catalog(files.catalog))):
        raise UserError(
            f"{files.lock} is out of date because these were added or removed: "
            f"{', '.join(changed)}.",
            f"{files.how_to_lock()}.",
        )
    if config.repo_url:
        locked_source(lock, config, files)


def check_tools() -> None:
    requested = load_yaml(TOOLS_FILE, Tools, "docs/development.md").requested()
    changed = [str(TOOLS_FILE)] * (read_lock(TOOLS_LOCK).requested != requested)
    changed += [str(source) for source in sorted(FOLDER.glob("*.in")) if not _is_compiled(source)]
    if changed:
        raise UserError(
            f"the lock of the tools is out of date because {', '.join(changed)} changed.",
            f"run {SourceSet.DEFAULT.lock_command('tools')}.",
        )


def _is_compiled(source: Path) -> bool:
    if not (compiled := source.with_suffix(".txt")).exists():
        return False
    pins, asked = Pins.read(compiled), list(_requirements(source))
    return pins.asked_for == {canonicalize_name(each.name) for each in asked} and all(
        each.specifier.contains(pins.versions[canonicalize_name(each.name)], prereleases=True)
        for each in asked
    )


def _requirements(source: Path) -> Iterator[Requirement]:
    for number, line in enumerate(source.read_text("utf-8-sig").splitlines(), 1):
        if text := re.sub(r"(^|\s)#.*", "", line).strip():
            try:
                yield Requirement(text)
            except InvalidRequirement as error:
                raise UserError(
                    f"{source}:{number}: {error}", "write one requirement on each line."
                ) from error

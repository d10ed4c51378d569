"""Chooses the files of ci/ that apply to a source set."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from verlforge.config.source_set import SourceSet

_CONFIG = Path("ci/verl_config.yml")
_CATALOG = Path("ci/suites.yaml")


@dataclass(frozen=True)
class SuiteFiles:
    source_set: SourceSet
    config: Path
    catalog: Path
    lock: Path

    @classmethod
    def of(cls, wanted: SourceSet) -> SuiteFiles:
        config, catalog = (wanted.serving(file).own(file) for file in (_CONFIG, _CATALOG))
        used = SourceSet.DEFAULT if (config, catalog) == (_CONFIG, _CATALOG) else wanted
        return cls(used, config, catalog, used.own(Path("ci/lock.json")))

    def how_to_lock(self) -> str:
        if self.lock.exists():
            return f"run {self.source_set.lock_command('models')}"
        return self.source_set.how_to_lock("models")

"""Adds the hashes of an image's built packages to what the planner knows of it."""

import dataclasses
import json
from pathlib import Path

from verlforge.core.files import sha256_of
from verlforge.plan.material_specs import BuildOutput, HashedMaterials, MaterialsSpec


def write_materials(spec: MaterialsSpec) -> None:
    outputs = {name: _output(built) for name, built in spec.outputs.items()}
    spec.output.write_text(json.dumps(dataclasses.asdict(HashedMaterials(spec.materials, outputs))))


def _output(built: Path) -> BuildOutput:
    if not built.is_dir():
        return BuildOutput(sha256_of(built), "")
    [wheel] = built.glob("*.whl")
    return BuildOutput(sha256_of(wheel), wheel.name)

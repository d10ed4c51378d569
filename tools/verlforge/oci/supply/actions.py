"""The actions that describe a finished image."""

import json
import os

from verlforge.core.action import read_spec, run_action
from verlforge.core.host.settings import load_settings
from verlforge.oci.built import BuiltImage
from verlforge.oci.supply.provenance import provenance
from verlforge.oci.supply.sbom import bill_of_materials
from verlforge.plan.material_specs import HashedMaterials, ProvenanceSpec, SbomSpec


def write_sbom(spec: SbomSpec) -> None:
    materials = read_spec(HashedMaterials, spec.materials)
    spec.output.write_bytes(bill_of_materials(BuiltImage(**vars(spec.image)), materials))


def write_provenance(spec: ProvenanceSpec) -> None:
    materials = read_spec(HashedMaterials, spec.materials)
    os.environ.update(load_settings().environment)  # For git, which Bazel's PATH may lack.
    workspace = json.loads(spec.git_state.read_bytes())["workspace"]
    spec.output.write_bytes(provenance(spec.digest.read_text().strip(), materials, workspace))


if __name__ == "__main__":
    run_action(provenance=write_provenance, sbom=write_sbom)

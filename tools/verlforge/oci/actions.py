"""The actions that assemble images."""

from verlforge.core.worker import run_steps
from verlforge.oci.layout import layout_action
from verlforge.oci.manifest import write_manifest
from verlforge.oci.materials import write_materials

if __name__ == "__main__":
    run_steps(manifest=write_manifest, layout=layout_action, materials=write_materials)

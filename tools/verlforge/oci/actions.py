"""The actions that assemble images."""

from verlforge.core.action import run_action
from verlforge.oci.layout import layout_action
from verlforge.oci.manifest import write_manifest

if __name__ == "__main__":
    run_action(manifest=write_manifest, layout=layout_action)

"""The actions that write an image as one file."""

from verlforge.core.action import run_action
from verlforge.oci.cluster.sif import write_sif
from verlforge.oci.cluster.squashfs import write_squashfs

if __name__ == "__main__":
    run_action(sif=write_sif, squashfs=write_squashfs)

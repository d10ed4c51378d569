"""The actions that make and check layers."""

from verlforge.core.worker import run_steps
from verlforge.oci.layer.base import pack_whiteouts
from verlforge.oci.layer.check import check_layers
from verlforge.oci.layer.copy import pack_copies
from verlforge.oci.layer.pack import pack_packages
from verlforge.oci.layer.system import pack_system
from verlforge.oci.layer.top import pack_top

if __name__ == "__main__":
    run_steps(
        whiteouts=pack_whiteouts,
        packages=pack_packages,
        system=pack_system,
        top=pack_top,
        copy=pack_copies,
        check=check_layers,
    )

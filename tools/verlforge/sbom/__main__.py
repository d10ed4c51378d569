"""The action that writes a bill of materials."""

from verlforge.action import run_action
from verlforge.sbom.document import write_sbom

if __name__ == "__main__":
    run_action(sbom=write_sbom)

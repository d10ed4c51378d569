"""The action that runs one step."""

from verlforge.core.action import run_action
from verlforge.oci.steps.step import run_step

if __name__ == "__main__":
    run_action(run=run_step)

"""The actions of the preflight."""

from verlforge.core.action import run_action
from verlforge.native.preflight.requirements import check_requirements
from verlforge.native.preflight.source import check_source

if __name__ == "__main__":
    run_action(source=check_source, requirements=check_requirements)

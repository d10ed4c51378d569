"""The commands for those who develop verlforge itself."""

import sys

from verlforge.cli.__main__ import dispatch

_MODULES = {
    "bench": "dev.bench.command",
    "cluster": "dev.cluster.command",
    "lint": "dev.lint",
    "registry": "dev.registry",
    "rule_reference": "dev.rule_reference",
}

if __name__ == "__main__":
    dispatch(__doc__, _MODULES, sys.argv[1:], targets={})

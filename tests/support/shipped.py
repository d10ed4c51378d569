"""The committed stacks, recipes and examples, as a planner sees them."""

import os
import tarfile

from verlforge.config import workspace


def inside_shipped(folder, monkeypatch, subfolder="."):
    """Unpacks them as verlforge's own, and enters the workspace at `subfolder`."""
    with tarfile.open(os.environ["SHIPPED"]) as shipped:
        shipped.extractall(folder, filter="data")
    monkeypatch.setattr(workspace, "VERLFORGE", folder)
    return workspace.inside(folder / subfolder)

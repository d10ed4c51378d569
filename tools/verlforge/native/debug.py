"""What these commands do first."""

import json
import os
import sys
from pathlib import Path

from verlforge.core.action import Spec


def open_spec() -> Spec:
    """Also moves to Bazel's execution root, from which a spec's paths start."""
    os.chdir(str(Path.cwd()).rpartition("/bazel-out/")[0])
    return dict(json.loads(Path(sys.argv[1]).read_text()))

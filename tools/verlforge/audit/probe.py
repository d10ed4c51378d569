"""Describes an image's Python from inside. It may use only the standard library of 3.8."""

import importlib.machinery
import json
import platform
import sys
from pathlib import Path

if __name__ == "__main__":
    folder, version = Path(sys.argv[1]), platform.python_version()
    markers = {"python_version": version.rpartition(".")[0], "python_full_version": version}
    facts = {
        "executable": sys.executable,
        "path": [each for each in sys.path if each != str(folder)],
        "suffixes": importlib.machinery.EXTENSION_SUFFIXES,
        "markers": {**markers, "implementation_version": version},
    }
    (folder / "answers").write_text(json.dumps(facts) + '\n{"done": true}\n')

"""Runs flash-attention's setup.py with a CPU torch, on the generated units that UNITS names."""

import os
import runpy
import subprocess
from fnmatch import fnmatchcase

import torch

# cpp_extension reads these when it is imported. It then runs hipify, ninja and hipcc as usual.
torch.version.hip = subprocess.check_output(["hipconfig", "--version"], text=True).strip()
torch.cuda._is_compiled = lambda: True

from torch.utils import cpp_extension  # noqa: E402

whole_extension = cpp_extension.CUDAExtension


def small_extension(sources, **options):
    patterns = [f"build/{unit}.cu" for unit in os.environ["UNITS"].split()]
    chosen = [path for path in sources if any(fnmatchcase(path, p) for p in patterns)]
    extension = whole_extension(sources=chosen, **options)
    extension.libraries = ["amdhip64"]  # The generated units use nothing of torch.
    return extension


cpp_extension.CUDAExtension = small_extension
runpy.run_path("setup.py", run_name="__main__")

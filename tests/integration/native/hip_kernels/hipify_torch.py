"""Converts the headers of torch's stable interface in place, as the build of a ROCm torch does."""

import sys

from torch.utils.hipify.hipify_python import hipify

folder = f"{sys.prefix}/include"
parts = ("headeronly", "csrc/stable", "csrc/inductor/aoti_torch/c")
headers = [f"{folder}/torch/{part}/*" for part in parts]
hipify(folder, output_directory=folder, includes=headers, show_progress=False)

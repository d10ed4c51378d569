"""Popular packages that work, each set audited as an image that someone else built.

CHECKS=names,calls runs only those checks.
"""

import os

import pytest

from support.locked_sets import lab_with

SETS = {
    "boto3": ["boto3", "requests"],
    "fastapi": ["fastapi", "uvicorn[standard]", "sqlalchemy"],
    "jupyter": ["ipykernel", "ipython"],
    "numba": ["numba"],
    "opencv": ["opencv-python-headless", "pillow"],
    "pytest": ["pytest"],
    "ray": ["ray[default]"],
    "science": ["matplotlib", "pandas", "scikit-learn", "scipy"],
    "scipy": ["scipy"],
    "tensorboard": ["tensorboard"],
    "tracking": ["mlflow-skinny", "wandb"],
}
# These come from the cpu stack's lock, with conda-forge's torch and torchvision.
SETS_WITH_TORCH = {
    "accelerate": ["accelerate"],
    "transformers": ["datasets", "peft", "transformers"],
}


@pytest.mark.parametrize("name", [*SETS, *SETS_WITH_TORCH])
def test_a_healthy_set_has_no_finding(shared_store, name):
    lock = os.environ["HEALTHY_LOCK" if name in SETS else "LOCK"]
    lab = lab_with(shared_store, lock, (SETS | SETS_WITH_TORCH)[name])
    report = lab.report(*filter(None, os.environ.get("CHECKS", "").split(",")))
    print(*report.lines(), sep="\n")
    assert report.findings == []

"""Published packages that install together and then fail."""

import os
from pathlib import Path

import pytest

from support.lab import Lab, downloaded, locked_root
from verlforge.archive.python_layout import PythonLayout
from verlforge.core.lockfile import read_lock
from verlforge.oci.built import BuiltImage


@pytest.fixture(scope="module")
def wheels(shared_store):
    def wheels(*prefixes):
        files = read_lock(Path(os.environ["LOCK"])).files("image", "wheel")
        return downloaded(shared_store, [file for file in files if file.name.startswith(prefixes)])

    return wheels


@pytest.fixture
def bare(shared_store):
    return Lab(shared_store, locked_root(shared_store, os.environ["LOCK"], "image", "deb", "conda"))


@pytest.fixture(scope="module")
def missing_names(shared_store, wheels):
    """In the ROCm image, which has transformers 5, with these packages ahead of its own."""
    lab = Lab(shared_store, BuiltImage.load(os.environ["IMAGE"]).trees(shared_store))
    lab.env["PYTHONPATH"] = "/ahead"
    lab.labels["verlforge.vendor"] = "rocm"
    for wheel in wheels("mbridge", "megatron-core", "verl"):
        lab.install(wheel, PythonLayout(site="ahead"))
    return lab.findings("names", packages=["mbridge"])


def test_pyarrow_27_does_not_import_beside_numpy_1(bare, wheels):
    for wheel in wheels("pyarrow", "numpy"):
        bare.install(wheel)
    assert bare.findings("one-stack") == []
    [finding] = bare.findings("imports")
    assert finding.startswith("pyarrow: ") and "numpy" in finding.lower()


def test_mbridge_uses_a_member_that_megatron_has_removed(missing_names):
    [finding] = [f for f in missing_names if f.startswith("mbridge") and "encoder_and_decoder" in f]
    assert finding.startswith("mbridge: /ahead/mbridge/core/util.py: line ")
    assert finding.endswith("does not exist in megatron-core 0.18.0")


def test_verl_0_7_imports_a_class_that_transformers_has_removed(missing_names):
    [finding] = [f for f in missing_names if "transformers.AutoModelForVision2Seq" in f]
    assert finding.startswith("verl: ") and "does not exist in transformers 5." in finding


def test_transformer_engine_needs_a_newer_cublas_than_torchs(bare, wheels):
    for wheel in wheels("transformer-engine", "nvidia"):
        bare.install(wheel)
    [finding] = bare.findings("linking")
    assert finding.startswith("transformer-engine-cu13: ")
    assert "cublasLtGroupedMatrixLayoutInit_internal" in finding

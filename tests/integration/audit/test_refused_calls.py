"""Published packages that make calls which a newer release of another package refuses."""

import os
from pathlib import Path

from support.lab import Lab, downloaded, locked_root
from support.locked_sets import lab_with
from verlforge.core.lockfile import read_lock


def install(lab, store, lock, name):
    files = read_lock(Path(os.environ[lock])).files("image", "wheel")
    lab.install(*downloaded(store, [file for file in files if file.name == name]))


def test_starlette_0_27_passes_a_keyword_that_httpx_has_removed(shared_store):
    [finding] = lab_with(shared_store, os.environ["REFUSED_LOCK"], ["starlette", "httpx"]).findings(
        "calls"
    )
    assert finding.startswith("starlette: starlette/testclient.py: line ")
    assert finding.endswith("__init__ of httpx 0.28.1 does not accept the keyword argument app")


def test_a_newer_starlette_fits_httpx(shared_store):
    lab = lab_with(shared_store, os.environ["HEALTHY_LOCK"], ["starlette", "httpx"])
    assert lab.findings("calls") == []


def beside_megatron(store, lock_of_verl):
    lab = Lab(store, locked_root(store, os.environ["LOCK"], "image", "deb", "conda"))
    install(lab, store, "REFUSED_LOCK", "megatron-core")
    install(lab, store, lock_of_verl, "verl")
    return lab.report("calls").findings


def test_verl_0_6_passes_a_keyword_that_megatron_has_removed(shared_store):
    [finding] = beside_megatron(shared_store, "REFUSED_LOCK")
    assert finding.file.endswith("/verl/utils/megatron/optimizer.py")
    assert "get_megatron_optimizer of megatron-core 0.16.0 does not accept" in finding.cause
    assert "no_weight_decay_cond" in finding.cause
    assert finding.fix == "patch verl, or pin it and megatron-core to compatible versions."


def test_verl_0_7_fits_megatron(shared_store):
    assert beside_megatron(shared_store, "MISMATCHED_LOCK") == []

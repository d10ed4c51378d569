"""Made-up debs, configured by the real dpkg on top of a real root."""

import os

import pytest

from support import packages
from support.lab import locked_root
from verlforge.core.errors import UserError
from verlforge.sandbox.dpkg import configuration


@pytest.fixture
def configure(shared_store, tmp_path):
    def run(**scripts):
        trees = locked_root(shared_store, os.environ["LOCK"], "image", "deb")
        debs = [
            packages.deb(tmp_path, name, {}, postinst=f"#!/bin/sh -e\n{script}\n")
            for name, script in scripts.items()
        ]
        entries = configuration(debs, trees, shared_store.scratch())
        return {entry.path: (entry.mode, b"".join(entry.chunks)) for entry in entries}

    return run


def test_a_script_can_change_a_file_that_has_no_permission(configure):
    # systemd-sysusers treats /etc/gshadow in this way.
    changes = configure(groups="echo a >/etc/locked; chmod 0 /etc/locked; echo b >>/etc/locked")
    assert changes["etc/locked"] == (0, b"a\nb\n")


def test_the_error_shows_the_script_that_failed_and_not_the_later_ones(configure):
    with pytest.raises(UserError) as raised:
        configure(aa="echo the cause; exit 1", zz="seq 100")
    assert "the cause\n    dpkg: error processing package aa" in str(raised.value)

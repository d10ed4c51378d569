"""Runs inside the image."""

import humanize
import polyleven


def test_the_wheel_is_installed():
    assert humanize.naturalsize(3_000_000) == "3.0 MB"


def test_the_patch_is_compiled_in():
    assert polyleven.distance("kitten", "sitting") == 3

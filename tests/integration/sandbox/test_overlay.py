"""Removing a folder of the image, on kernels whose tmpfs cannot record that."""

import os

import pytest

from support.images import ImageShell
from verlforge.sandbox import overlay

# pip removes a package's folders in this way before it installs another version.
REPLACE = """
rm -r /usr/share/doc && mkdir /usr/share/doc && ls -A /usr/share/doc | wc -l
grep -oP ' / / .*upperdir=\\K[^,]*' /proc/self/mountinfo"""


@pytest.mark.parametrize(("kernel", "on_disk"), [((5, 15), True), ((6, 5), True), ((6, 6), False)])
def test_before_linux_6_6_changes_go_to_the_disk(shared_store, monkeypatch, kernel, on_disk):
    monkeypatch.setattr(overlay, "_kernel", lambda: kernel)
    shell, scratch = ImageShell(os.environ["IMAGE"], shared_store), shared_store.scratch()
    left, top_layer = shell(REPLACE, read_only=False, scratch=scratch).splitlines()
    assert (left, scratch.name in top_layer) == ("0", on_disk)
    assert list(scratch.iterdir()) == []
    assert shell("ls /usr/share/doc", read_only=False, scratch=scratch)

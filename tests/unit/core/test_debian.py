"""Finding Debian's mirror on machines whose own apt has none."""

from urllib.parse import urlsplit

import pytest

from verlforge.core.host import debian
from verlforge.core.host.discover import discover

TEMPLATE = """\
ChangelogURI: http://changes.test/%s
Suite: trixie
BaseURI: http://mirror.test/debian/
Suite: trixie-security
BaseURI: http://security.test/
"""


@pytest.fixture
def template(tmp_path, monkeypatch):
    """A machine such as Ubuntu's, whose apt lists no source of Debian's."""
    (tmp_path / "apt-get").write_text("#!/bin/sh\n")
    (tmp_path / "apt-get").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(debian, "_APT_TEMPLATE", tmp_path / "Debian.info")
    return tmp_path / "Debian.info"


def test_ubuntu_gets_the_mirror_that_its_own_tools_know(template, tmp_path):
    template.write_text(TEMPLATE)
    assert discover({"HOME": str(tmp_path)}).debian_mirrors == ["http://mirror.test/debian"]


def test_a_machine_without_apt_gets_a_mirror_that_is_not_the_snapshot_archive(template, tmp_path):
    (template.parent / "apt-get").unlink()
    settings = discover({"HOME": str(tmp_path)})
    [mirror] = map(urlsplit, settings.debian_mirrors)
    assert mirror.path == "/debian"
    assert mirror.hostname not in (None, urlsplit(settings.debian_snapshot).hostname)


def test_a_chosen_mirror_wins(template, tmp_path):
    template.write_text(TEMPLATE)
    environ = {"HOME": str(tmp_path), "VERLFORGE_DEBIAN_MIRROR": "http://own.test/debian"}
    assert discover(environ).debian_mirrors == ["http://own.test/debian"]

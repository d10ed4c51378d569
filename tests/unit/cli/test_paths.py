import pytest

from verlforge.cli.launcher.paths import check_paths
from verlforge.core.errors import UserError

HOME = {"HOME": "/home/ann"}


@pytest.fixture(autouse=True)
def locales(tmp_path, monkeypatch):
    def installed(*names):
        (tmp_path / "locale").write_text(f"#!/bin/sh\necho {' '.join(names)}")
        (tmp_path / "locale").chmod(0o755)

    installed("C", "en_US.utf8")
    monkeypatch.setenv("PATH", str(tmp_path))
    return installed


def workspace(folder):
    (folder / "docs/é").mkdir(parents=True)
    (folder / "WORKSPACE").touch()
    return folder


@pytest.mark.parametrize("name", ["josé", "数据"])
def test_a_clone_that_bazel_cannot_read_is_refused_with_the_letter(tmp_path, name):
    with pytest.raises(UserError, match=f"(?s){name}/clone, because its path has '[é数]'.*move it"):
        check_paths(workspace(tmp_path / name / "clone") / "docs", HOME)


@pytest.mark.parametrize(
    ("environ", "fix"),
    [
        ({"HOME": "/home/josé"}, "set HOME"),
        (HOME | {"VERLFORGE_CACHE": "/é"}, "set VERLFORGE_CACHE"),
    ],
)
def test_so_is_a_cache_folder(tmp_path, environ, fix):
    with pytest.raises(UserError, match=fix):
        check_paths(workspace(tmp_path / "clone"), environ)


def test_only_the_workspaces_own_path_counts(tmp_path):
    assert check_paths(workspace(tmp_path / "a clone") / "docs/é", HOME) is None


def test_a_machine_with_bazels_locale_is_left_to_bazel(tmp_path, locales):
    locales("en_US.iso88591")
    assert check_paths(workspace(tmp_path / "josé"), HOME) is None

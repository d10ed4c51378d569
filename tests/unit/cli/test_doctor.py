import pytest

from verlforge.cli import doctor_checks as checks
from verlforge.core.errors import UserError
from verlforge.core.host.settings import HostSettings
from verlforge.sandbox.store import Store


def machine(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("files", "fix"),
    [
        ({"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}, "Ubuntu 24.04"),
        ({"proc/self/status": "Name:\tx\nSeccomp:\t2\n"}, "seccomp=unconfined"),
        ({"proc/sys/user/max_user_namespaces": "0\n"}, "sysctl user.max_user_namespaces="),
        ({"proc/self/status": "Seccomp:\t0\n"}, "administrator"),
    ],
)
def test_each_cause_of_missing_namespaces_has_its_fix(tmp_path, files, fix):
    assert fix in checks.namespace_fix(machine(tmp_path, files))


def test_a_containers_memory_limit_counts(tmp_path):
    files = {"proc/meminfo": "MemTotal: 62500000 kB", "sys/fs/cgroup/memory.max": "max\n"}
    assert checks.memory(machine(tmp_path, files)) == "64 GB"
    with pytest.raises(UserError, match=r"has 2\.0 GB of memory"):
        checks.memory(machine(tmp_path, {"sys/fs/cgroup/memory.max": "2000000000\n"}))


def test_a_registry_is_really_asked(server):
    settings = HostSettings("", pypi_indexes=[server.url])
    with pytest.raises(UserError, match=r"(?s)HTTP 404.*VERLFORGE_PYPI_INDEX"):
        checks.pypi(settings)
    server.files["/pip/"] = b""
    assert checks.pypi(settings) == server.url


def test_damaged_roots_are_counted_and_removed(tmp_path):
    def fill(folder):
        folder.mkdir()
        (folder / "header.h").write_text("int a;")

    settings = HostSettings(str(tmp_path))
    with Store(settings) as store:
        tree = store.tree(["a"], fill)
    assert checks.roots(settings) == "0 found damaged"
    (tree / "header.h").write_text("int b;")
    assert checks.roots(settings).startswith("1 found damaged and removed")
    assert not tree.exists()

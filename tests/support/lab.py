"""A real root with more files on top, to be audited."""

from pathlib import Path

from verlforge.archive.entry import file_entry
from verlforge.archive.package import package_entries
from verlforge.archive.python_layout import PythonLayout
from verlforge.archive.tree import TreeWriter
from verlforge.audit.image import Image, Layer
from verlforge.audit.report import audit, subject_of
from verlforge.config.audit import AuditSettings
from verlforge.core.host.settings import load_settings
from verlforge.core.lockfile import read_lock
from verlforge.lock.context import LockContext
from verlforge.sandbox.sandbox import FIXED_ENVIRONMENT, Mount, Sandbox
from verlforge.sandbox.trees import package_trees

LAYOUT = PythonLayout()
SITE = f"/{LAYOUT.site_packages}"


def downloaded(store, files):
    return LockContext(load_settings(), store).downloaded(files)


def locked_root(store, lock, set_name, *kinds):
    files = read_lock(Path(lock)).files(set_name, *kinds)
    packages = dict(zip(downloaded(store, files), (file.sha256 for file in files), strict=True))
    return package_trees(store, packages, LAYOUT)


class Lab:
    def __init__(self, store, trees):
        self._store, self._trees, self.top = store, trees, store.scratch() / "top"
        self._writer = TreeWriter(self.top)
        self.env = {"PATH": LAYOUT.search_path}
        self.labels = {}

    def write(self, files, mode=0o644):
        self._writer.write(file_entry(p[1:], text.encode(), mode) for p, text in files.items())

    def install(self, wheel, layout=LAYOUT):
        self._writer.write(package_entries(wheel, layout))

    def distribution(self, name, version="1", files=None, requires=(), built=()):
        """`built` lists files that a script will make."""
        files, info = files or {}, f"{name}-{version}.dist-info"
        metadata = f"Name: {name}\nVersion: {version}\n"
        metadata += "".join(f"Requires-Dist: {text}\n" for text in requires)
        rows = [f"{path},sha256={text.encode().hex()},\n" for path, text in files.items()]
        record = "".join([*rows, *(f"{path},,\n" for path in built)])
        files = {**files, f"{info}/METADATA": metadata, f"{info}/RECORD": record}
        self.write({f"{SITE}/{path}": text for path, text in files.items()})

    def shell(self, script):
        """Runs in the top tree's site-packages."""
        self.write({f"{SITE}/.keep": ""})
        mounts = [Mount(self.top / SITE[1:], "/out", writable=True)]
        sandbox = Sandbox(self._trees, {**FIXED_ENVIRONMENT, **self.env}, mounts, "/out")
        result = sandbox.run(["bash", "-euc", script])
        assert result.status == 0, result.stderr

    def report(self, *only, architectures=(), vendor="", host_paths=(), **settings):
        config = {"config": {"Env": [f"{name}={value}" for name, value in self.env.items()]}}
        config["config"]["Labels"] = self.labels
        layers = [Layer("", 10**9)] * 2
        image = Image(self._store, config, layers, [*self._trees, self.top], [self.top])
        settings = AuditSettings(**settings)
        return audit(subject_of(image, settings, vendor, architectures, "", host_paths), only)

    def findings(self, *only, **options):
        found = self.report(*only, **options).findings
        return [f"{f.package}: {f.file.removeprefix(SITE + '/')}: {f.cause}" for f in found]

"""Runs shell scripts in a built image."""

from verlforge.oci.built import BuiltImage
from verlforge.sandbox.sandbox import Sandbox


class ImageShell:
    """Runs as an arbitrary user on a read-only root, unless told otherwise."""

    def __init__(self, description, store):
        self.image = BuiltImage.load(description)
        self._trees = self.image.trees(store)

    def __call__(self, script, **options):
        defaults = {"uid": 4321, "gid": 4321, "read_only": True, "workdir": "/tmp"}
        env = {"HOME": "/", **self.image.env()}
        sandbox = Sandbox(self._trees, env=env, **defaults | options)
        result = sandbox.run(["bash", "-euo", "pipefail", "-c", script])
        assert result.status == 0, result.stdout + result.stderr
        return result.stdout.strip()

    def python(self, source, **options):
        return self(f"cat > /tmp/t.py <<'END'\n{source}\nEND\npython /tmp/t.py", **options)

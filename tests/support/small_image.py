"""An image made of a few files, and its commands as Bazel would start them."""

import gzip
import hashlib
import json
import os
import subprocess
import sys

from support import packages
from verlforge.core.action import from_json
from verlforge.oci.built import BuiltImage
from verlforge.oci.manifest import write_manifest
from verlforge.plan.image_specs import ManifestSpec

MATERIALS = {
    "name": "team",
    "source_set": "default",
    "stack": {"file": "images/team/stack.yaml", "sha256": "1" * 64},
    "lock": {"file": "images/team/lock.json", "sha256": "2" * 64},
    "properties": {"vendor": "cpu", "architectures": ""},
    "distribution": "debian",
    "files": [],
    "built": [],
    "base": None,
}


class SmallImage:
    """Each layer is a dict as `packages.tar` takes it. All but the first may hide files."""

    def __init__(self, folder, *layers, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, described = folder, []
        for number, files in enumerate(layers):
            plain = packages.tar(files)
            blob, descriptor = folder / f"{number}.tar.gz", folder / f"{number}.json"
            blob.write_bytes(content := gzip.compress(plain, 1, mtime=0))
            fields = {"name": "run" if number else "files", "size": len(content)}
            fields |= {"digest": digest_of(content), "diff_id": digest_of(plain)}
            descriptor.write_text(json.dumps(fields))
            described.append({"blob": str(blob), "descriptor": str(descriptor)})
        outputs = {role: str(folder / role) for role in ("config", "manifest", "digest")}
        spec = {"descriptors": [layer["descriptor"] for layer in described], "base_config": None}
        spec |= {"config": {"Env": [], "Labels": {}} | settings, "outputs": outputs}
        write_manifest(from_json(ManifestSpec, spec))
        self.digest = (folder / "digest").read_text().strip()
        self.description = {"name": "team", "layers": described}
        self.description |= {role: outputs[role] for role in ("config", "manifest")}
        self.built = from_json(BuiltImage, self.description)
        (folder / "image.json").write_text(json.dumps(self.description))
        (folder / "materials.json").write_text(json.dumps({"materials": MATERIALS, "outputs": {}}))
        (folder / "verlforge-settings.json").write_text(
            json.dumps({"cache_dir": f"{folder}/cache"})
        )

    def push(self, *arguments, succeeds=True, **env):
        options = [f"--crane={os.path.abspath(os.environ['CRANE'])}", "--image=image.json"]
        command = [sys.executable, "-m", "verlforge.cli", *options, "--materials=materials.json"]
        own = {
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            "DOCKER_CONFIG": str(self.folder),
            "VERLFORGE_CACHE": str(self.folder / "cache"),
        }
        result = subprocess.run(
            [*command, "push", *arguments],
            cwd=self.folder,
            env=os.environ | own | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert result.returncode == (0 if succeeds else 1), result.stderr
        assert "Traceback" not in result.stderr and (succeeds or "\nFix: " in result.stderr)
        return result


def digest_of(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"

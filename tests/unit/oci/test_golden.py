"""Pins the exact bytes of a small image, made by the action programs that Bazel runs.

If the digest changes, so does the digest of every user's image. Update it only on purpose.
"""

import hashlib
import json
import os
import subprocess
import sys
import tarfile

import pytest

from support import packages

DIGEST = "sha256:31143f79bd12a7845ab094dd55c775255da86ac6e1fa44a655cb950c22a22d2c"
LARGE = "".join(f"{number * number}\n" for number in range(9000))


def act(folder, module, step, **spec):
    (folder / "spec.json").write_text(json.dumps(spec))
    (folder / "arguments").write_text(f"{step}\nspec.json\n")
    (folder / "verlforge-settings.json").write_text(json.dumps({"cache_dir": f"{folder}/cache"}))
    command = [sys.executable, "-m", f"verlforge.oci.{module}", "@arguments"]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    subprocess.run(command, cwd=folder, env=env, check=True)


def layer(folder, step, name, **spec):
    outputs = {role: f"{name}.{role}" for role in ("blob", "descriptor", "listing")}
    act(folder, "layer.actions", step, name=name, outputs=outputs, **spec)


def package_layer(folder, name, *files):
    members = [{"name": file.name, "paths": [file.name], "prune": {}} for file in files]
    layer(folder, "packages", name, packages=members, python={}, used_patterns=f"{name}.used")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("golden")
    system = {
        "tmp": {"type": tarfile.DIRTYPE, "mode": 0o1777},
        "usr/bin/hello": {"content": b"#!/bin/sh\necho hello\n", "mode": 0o755},
        "usr/bin/hi": packages.symlink("hello"),
    }
    package_layer(folder, "system", packages.deb(folder, "hello", system))
    package_layer(
        folder,
        "python",
        packages.conda(folder, "tool", {"share/tool/data.txt": b"data\n"}),
        packages.wheel(folder, "app", files={"app/__init__.py": "x = 1\n", "app/large": LARGE}),
    )
    listings = {"base": [], "replaced": [], "dpkg": []}
    layer(
        folder,
        "top",
        "top",
        listings=listings | {"system": ["system.listing"], "python": ["python.listing"]},
        files={"/etc/motd": "Welcome\n"},
        links={"/usr/local/bin/hello": "/usr/bin/hello"},
        workdir="/work",
        search_path="/opt/conda/bin:/usr/bin",
    )
    act(
        folder,
        "actions",
        "manifest",
        descriptors=[f"{name}.descriptor" for name in ("system", "python", "top")],
        base_config="",
        config={"Env": ["PATH=/usr/bin"], "Labels": {"team": "golden"}, "WorkingDir": "/work"},
        outputs={role: role for role in ("config", "manifest", "digest")},
    )
    return folder


def test_the_manifests_digest_is_pinned(built):
    assert (built / "digest").read_text() == f"{DIGEST}\n"
    assert f"sha256:{hashlib.sha256((built / 'manifest').read_bytes()).hexdigest()}" == DIGEST

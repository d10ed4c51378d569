"""Small images as OCI layouts and as the output of `docker save`."""

import gzip
import hashlib
import json

from support import packages


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def configuration(layers, **fields):
    rootfs = {"diff_ids": [digest(packages.tar(layer)) for layer in layers]}
    return json.dumps({"os": "linux", "architecture": "amd64", "rootfs": rootfs, **fields}).encode()


def layout(layers, compress=gzip.compress, **fields):
    """As BuildKit writes it: an index inside the index, with other platforms."""
    files = {}

    def blob(content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        files["blobs/" + digest(content).replace(":", "/")] = content
        return {"digest": digest(content), "size": len(content)}

    blobs = [blob(compress(packages.tar(layer))) for layer in layers]
    manifest = blob({"config": blob(configuration(layers, **fields)), "layers": blobs})
    absent = {"digest": digest(b""), "platform": {"architecture": "arm64"}}
    index = {"manifests": [blob({"manifests": [absent, manifest]})]}
    return {**files, "index.json": json.dumps(index).encode()}


def saved(**images):
    files, manifest = {}, []
    for name, layers in images.items():
        own = {
            f"{name}{number}/layer.tar": packages.tar(layer) for number, layer in enumerate(layers)
        }
        files |= {**own, f"{name}.json": configuration(layers)}
        manifest.append({"Config": f"{name}.json", "RepoTags": [name], "Layers": list(own)})
    return {**files, "manifest.json": json.dumps(manifest).encode()}


def write(path, files):
    if path.suffix:
        path.write_bytes(packages.tar(files, "gz" * (path.suffix == ".tgz")))
    else:
        for name, content in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(content)
    return path.name

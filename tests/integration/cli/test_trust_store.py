import os
import ssl
import subprocess
from pathlib import Path

from verlforge.cli.launcher.trust_store import PASSWORD, java_trust_store
from verlforge.core.host.settings import load_settings
from verlforge.download.toolchain.install import installed


def test_java_reads_every_certificate_of_the_machines_bundle(tmp_path, monkeypatch):
    settings = load_settings()
    monkeypatch.setattr(
        os, "environ", settings.environment | {"VERLFORGE_CACHE": settings.cache_dir}
    )
    bundle = Path(settings.ca_bundle).read_text()
    (tmp_path / "store").write_bytes(java_trust_store(bundle))
    keytool = installed("bazel") / "lib/jvm/bin/keytool"
    options = ["-list", "-rfc", "-keystore", tmp_path / "store", "-storepass", PASSWORD]
    listed = subprocess.check_output([keytool, *options], text=True)
    assert certificates(listed) == certificates(bundle) != set()


def certificates(text):
    blocks = (part.partition(ssl.PEM_FOOTER)[0] for part in text.split(ssl.PEM_HEADER)[1:])
    return {"".join(block.split()) for block in blocks}

"""Starts Bazel and passes the caller's arguments on unchanged."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from verlforge.cli.launcher.paths import check_paths
from verlforge.cli.launcher.trust_store import PASSWORD, java_trust_store
from verlforge.core.host.certificates import ca_bundle
from verlforge.core.host.conda_variables import secret_variables
from verlforge.core.host.settings import concealed
from verlforge.core.mirror_folder import MirrorFolder
from verlforge.download.toolchain.install import installed, once

_COSIGN_KEY = "BEGIN ENCRYPTED (SIGSTORE|COSIGN) PRIVATE KEY"
# These are 20 times the JVM's defaults. Optimising code that is merely warm takes almost half of a
# new server's CPU time, which the actions need. Hot code, such as hashing, is still optimised.
_THRESHOLDS = {
    "InvocationThreshold": 100_000,
    "MinInvocationThreshold": 12_000,
    "CompileThreshold": 300_000,
    "BackEdgeThreshold": 800_000,
}


def launch() -> None:
    arguments = sys.argv[1:]
    check_paths(Path.cwd(), os.environ)
    MirrorFolder.configured(os.environ)  # A wrong mirror then gives one error, not one per file.
    # Bazelisk has already chosen the release in .bazelversion when it hands over.
    if not (bazel := os.environ.pop("BAZEL_REAL", "")):
        major = os.environ.get("USE_BAZEL_VERSION", "").partition(".")[0]
        prefix = installed("bazel_9" if major == "9" else "bazel")
        bazel = str(prefix / "bin/bazel-real")  # The `bazel` beside it splits arguments at spaces.
        # Only this copy of Bazel's helper programs finds their libraries.
        [helpers] = prefix.glob("share/bazel/install/*/install_base_key")
        startup = [f"--install_base={helpers.parent}", f"--server_javabase={prefix}/lib/jvm"]
        startup += [f"--host_jvm_args=-XX:Tier4{name}={n}" for name, n in _THRESHOLDS.items()]
    else:
        startup = []
    if arguments != ["--version"]:
        arguments = [*startup, *_trust_options(), *arguments]
    secrets = secret_variables(os.environ) | signing_variables(arguments, os.environ)
    os.execve(bazel, [bazel, *arguments], concealed(os.environ, secrets))


def signing_variables(arguments: Sequence[str], environ: Mapping[str, str]) -> set[str]:
    """Returns the variables that may hold a signing key, whichever command is being run."""
    named = re.findall(r"--sign[ =]env://(\w+)", " ".join(arguments))
    keys = (name for name, text in environ.items() if re.search(_COSIGN_KEY, text))
    return {*named, *keys}


def _trust_options() -> list[str]:
    if not (bundle := ca_bundle(os.environ)):
        return []
    text = Path(bundle).read_text(encoding="utf-8", errors="replace")

    def fill(folder: Path) -> None:
        (folder / "cacerts").write_bytes(java_trust_store(text))

    return [
        f"--host_jvm_args=-Djavax.net.ssl.trustStore={once('trust', [text], fill)}/cacerts",
        f"--host_jvm_args=-Djavax.net.ssl.trustStorePassword={PASSWORD}",
    ]

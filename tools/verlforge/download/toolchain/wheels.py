"""Installs or downloads the tools' Python packages with pip."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from verlforge.core import process
from verlforge.core.host.certificates import ca_bundle, configured_path, joined_bundle
from verlforge.core.host.pip_config import index_in_variables, pip_options
from verlforge.core.host.settings import cache_dir, revealed
from verlforge.core.mirror_folder import MirrorFolder
from verlforge.download.http_failures import server_fix

_IN_WHEEL = Path(__file__).parents[2] / "toolchain"
TOOLCHAIN = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[3] / "toolchain"
TOOL_PACKAGES = TOOLCHAIN / "requirements.txt"
BOOTSTRAP_PACKAGES = TOOLCHAIN / "bootstrap.txt"
"""These packages run on the machine's own Python."""
_TOOL_PYTHON = "3.12"
_MACHINE_PYTHONS = ("3.9", "3.10", "3.11", "3.12", "3.13", "3.14")
_PINNED = ("--require-hashes", "--no-deps", "--only-binary=:all:", "-qq")


def platform_options(python: str = _TOOL_PYTHON) -> list[str]:
    """Makes pip choose the same wheels on every machine, so that all share one action cache."""
    return [
        f"--python-version={python}",
        "--ignore-requires-python",  # pip would compare it with the Python that runs pip.
        "--implementation=cp",
        *(f"--platform=manylinux_2_{minor}_x86_64" for minor in range(28, 16, -1)),
        "--platform=manylinux2014_x86_64",
    ]


def pins_of(names: Collection[str]) -> str:
    """Returns the part of TOOL_PACKAGES that pins these packages and all that they require."""
    pins = re.findall(r"(?m)^(([\w.-]+)\S*==.*\n(?: .*\n)*)", TOOL_PACKAGES.read_text())
    # Under each pin, pip-tools lists the packages that require it.
    users = {name: set(re.findall(r"(?m)# +(?:via )?(\S+)$", text)) for text, name in pins}
    wanted = set(names)
    while more := {name for name in users if users[name] & wanted} - wanted:
        wanted |= more
    return "".join(text for text, name in pins if name in wanted)


def install_wheels(requirements: Path, platform: Sequence[str], folder: Path) -> None:
    command = ["install", "--no-compile", *platform, f"--target={folder}"]
    mirror = MirrorFolder.configured(os.environ)
    if mirror and _pip([*command, *_only_from(mirror)], requirements).status == 0:
        return
    also = f" {mirror.path} lacks the packages too; run //tools:mirror again." if mirror else ""
    result = _pip(command, requirements)
    result.check(f"pip cannot install {requirements}", _fix(result.stderr) + also)


def export_wheels(mirror: MirrorFolder) -> None:
    """Downloads the wheels for each Python on which an offline machine may start the launcher."""
    wanted = [(TOOL_PACKAGES, _TOOL_PYTHON), *((BOOTSTRAP_PACKAGES, p) for p in _MACHINE_PYTHONS)]
    sources = [_only_from(m) for m in (mirror, MirrorFolder.configured(os.environ)) if m]
    for requirements, python in wanted:
        command = ["download", *platform_options(python), f"--dest={mirror.wheels}"]
        if all(_pip([*command, *source], requirements).status for source in sources):
            problem = f"pip cannot download {requirements} for Python {python}"
            result = _pip(command, requirements)
            result.check(problem, _fix(result.stderr))


def _fix(output: str) -> str:
    if "No module named pip" in output:
        return "install pip for python3. On Debian and Ubuntu, the package is python3-pip."
    return server_fix(output, "VERLFORGE_PYPI_INDEX") or (
        "check that pip's index answers and has these versions, or set VERLFORGE_PYPI_INDEX to "
        "one that does. pip reports an index that fails as one with no matching version."
    )


def _only_from(mirror: MirrorFolder) -> list[str]:
    return ["--no-index", f"--find-links={mirror.wheels}"]


def _pip(command: Sequence[str], requirements: Path) -> process.Result:
    env = {**revealed(os.environ), "PIP_REQUIRE_VIRTUALENV": "0", "PIP_USER": "0"}
    if indexes := env.get("VERLFORGE_PYPI_INDEX", "").split():
        env.update(PIP_INDEX_URL=indexes[0], PIP_EXTRA_INDEX_URL=" ".join(indexes[1:]))
    elif index := index_in_variables(env):
        env.update(PIP_INDEX_URL=index)
    if own := configured_path(pip_options(env).get("cert", ""), env):
        # Inside pip, REQUESTS_CA_BUNDLE would outrank its own `cert`.
        bundle = joined_bundle([ca_bundle(env), own], cache_dir(env))
        env.update(PIP_CERT=bundle, REQUESTS_CA_BUNDLE=bundle)
    arguments = [*command, *_PINNED, f"--requirement={requirements}"]
    return process.run([sys.executable, "-m", "pip", *arguments], env=env)

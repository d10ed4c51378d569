"""Pins a base image by its digest, and finds out what it holds."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from verlforge.archive.python_layout import PythonLayout
from verlforge.config.locked_base import NAME, LockedBase
from verlforge.config.stack import Base
from verlforge.core.errors import UserError, report
from verlforge.core.lockfile import Lock, LockedFile
from verlforge.download.image import pin_image
from verlforge.lock.context import LockContext
from verlforge.lock.provided import Provided
from verlforge.sandbox.base_image import environment_of, flattened
from verlforge.sandbox.sandbox import FIXED_ENVIRONMENT, Sandbox

_DESCRIBE_PYTHON = """
import json, sys, sysconfig
from importlib import metadata
headers = [
    text.partition("\\n\\n")[0]
    for found in metadata.distributions()
    if (text := found.read_text("METADATA") or found.read_text("PKG-INFO"))
]
version = "%d.%d" % sys.version_info[:2]
print("\\n" + json.dumps({**sysconfig.get_paths(), "version": version, "headers": headers}))
"""


@dataclass(frozen=True)
class InspectedBase:
    locked: LockedBase
    glibc: str
    dpkg_status: str
    """The text of dpkg's status file. It is empty unless debs can be added to the base."""
    distributions: Sequence[Provided]


def resolve_base(
    base: Base, python: PythonLayout, kept: Lock, context: LockContext, origin: str
) -> InspectedBase:
    pin = LockedBase.of(kept)
    if pin and pin.config.details["image"] == base.image:
        config, layers = pin.config, pin.layers
    else:
        config, layers = _pin(base.image, context, origin)
    files = list(dict.fromkeys([config, *layers]))
    paths = dict(zip(files, context.downloaded(files), strict=True))
    settings = json.loads(paths[config].read_bytes())
    if (platform := f"{settings.get('os')}/{settings.get('architecture')}") != "linux/amd64":
        raise UserError(f"{origin}: {base.image} is for {platform}.", "name an x86-64 Linux image.")
    report(f"Unpacking {base.image}")
    tree = flattened(context.store, [paths[layer] for layer in layers])
    env = environment_of(paths[config])
    sandbox = Sandbox([tree], env={**FIXED_ENVIRONMENT, **env})
    if (libc := sandbox.run(["getconf", "GNU_LIBC_VERSION"])).status != 0:
        raise UserError(
            f"{origin}: {base.image} lacks glibc or a shell.",
            "name an image of an ordinary system such as Debian or Ubuntu.",
        )
    layout, found = (
        _python(sandbox, base.python, python.version, origin) if base.python else (python, [])
    )
    search_paths = {name: value for name, value in env.items() if name.endswith("PATH")}
    provides = {distribution.name: distribution.version for distribution in found}
    locked = LockedBase(config, layers, layout, search_paths, provides)
    # Our layers put what a deb has in /lib into /usr/lib.
    status = sandbox.run(["sh", "-c", "test -L /lib && cat /var/lib/dpkg/status"]).stdout
    return InspectedBase(locked, libc.stdout.split()[-1], status, found)


def _pin(image: str, context: LockContext, origin: str) -> tuple[LockedFile, list[LockedFile]]:
    pinned = pin_image(image, context.registry, f"correct `base.image` in {origin}.")
    return dataclasses.replace(pinned.config, name=NAME, version=pinned.digest), pinned.layers


def _python(
    sandbox: Sandbox, program: str, version: str, origin: str
) -> tuple[PythonLayout, list[Provided]]:
    fix = "correct `base.python`, or leave it out to get conda's Python."
    output = sandbox.run([program, "-s", "-c", _DESCRIBE_PYTHON]).check(
        f"{origin}: {program} does not run in the base", fix
    )
    found = json.loads(output.splitlines()[-1])
    if found["version"] != version:
        raise UserError(
            f"{origin}: {program} is Python {found['version']}, not {version}.",
            f"set `python` to the base's version, if that is 3.10 to 3.13. Otherwise {fix}",
        )
    prefix, site = found["data"].strip("/"), found["purelib"].strip("/")
    # Of two distributions with one name, Python imports the first.
    distributions = {d.name: d for d in reversed(list(_distributions(found["headers"])))}
    return PythonLayout(prefix, version, site, program[1:]), list(distributions.values())


def _distributions(headers: Sequence[str]) -> Iterator[Provided]:
    """Parses the base's packages. Their requirements count as met, except those of extras."""
    for distribution in map(Provided.from_metadata, headers):
        try:
            version = str(Version(distribution.version))
        except InvalidVersion:
            continue  # No requirement could match it.
        for_extras = [text for text in distribution.requires if "extra" in text.partition(";")[2]]
        yield dataclasses.replace(distribution, version=version, requires=for_extras)

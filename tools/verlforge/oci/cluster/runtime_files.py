"""Turns an image's OCI configuration into the files that Enroot and Apptainer read instead."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from verlforge.archive.entry import Entry, Kind, file_entry
from verlforge.core.errors import report

# Both runtimes mount the user's home and pass on the user's variables, so Python would import the
# user's own packages ahead of the image's. Python takes an empty variable for none.
_ISOLATION = {"PYTHONHOME": "", "PYTHONNOUSERSITE": "1", "PYTHONPATH": ""}
# Enroot's file has no escapes: it expands ${NAME}, drops quotes around a value and reads by line.
_CHANGED_BY_ENROOT = re.compile(r"""\$\{\w+\}|[\r\n]|^["'].*["']\s*$|^\s|\s$""")
_APPTAINER = ".singularity.d"
_GPU_LIBRARIES = f"""#!/bin/sh
# With --nv or --rocm, Apptainer mounts the driver's libraries there.
export LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}/{_APPTAINER}/libs"
export PS1="Apptainer> "
"""


def runtime_files(settings: Mapping[str, Any], digest: str) -> list[Entry]:
    """These replace the image's own files at the same paths."""
    env = dict(_ISOLATION)
    for name, _, value in (assignment.partition("=") for assignment in settings["Env"]):
        if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            env[name] = value
        else:
            report(f"warning: Enroot and Apptainer cannot set a variable named {name!r}.")
    return [*_for_enroot(settings, env), *_for_apptainer(settings, env, digest)]


def mount_points(settings: Mapping[str, Any]) -> list[Entry]:
    """A read-only root must have these already. The image's own win over them."""
    folders = dict.fromkeys(("dev", "home", "proc", "sys", f"{_APPTAINER}/libs"), 0o755)
    folders |= {path.strip("/"): 0o755 for path in settings.get("Volumes") or ()}
    folders |= {"root": 0o755, "tmp": 0o1777, "var/tmp": 0o1777}
    files = ("etc/group", "etc/hosts", "etc/passwd", "etc/resolv.conf")
    return [
        *(Entry(path, Kind.FOLDER, mode) for path, mode in folders.items() if path),
        *(file_entry(path, b"") for path in files),
    ]


def _for_enroot(settings: Mapping[str, Any], env: Mapping[str, str]) -> Iterator[Entry]:
    awkward = {name: value for name, value in env.items() if _CHANGED_BY_ENROOT.search(value)}
    for name in awkward:
        report(
            f"warning: Enroot's /etc/environment cannot hold the value of {name}, so /etc/rc sets "
            "it. Under Pyxis, that needs --container-entrypoint."
        )
    lines = (f"{name}={value}\n" for name, value in env.items() if name not in awkward)
    yield _file("etc/environment", "".join(lines))
    volumes = (
        re.sub(r"[\s\\]", lambda space: f"\\{ord(space[0]):03o}", path, flags=re.ASCII)
        for path in settings.get("Volumes") or ()
    )
    options = "none x-create=dir,bind,rw,nosuid,nodev"
    yield _file("etc/fstab", "".join(f"${{ENROOT_ROOTFS}}{v} {v} {options}\n" for v in volumes))
    own = "if [ -s /etc/rc.local ]; then . /etc/rc.local; fi\n"
    yield _file("etc/rc", f"#!/bin/sh\n{_exports(awkward)}{own}{_start(settings)}")


def _for_apptainer(
    settings: Mapping[str, Any], env: Mapping[str, str], digest: str
) -> Iterator[Entry]:
    labels = {**settings["Labels"], "verlforge.digest": digest}
    yield _file(f"{_APPTAINER}/labels.json", json.dumps(labels, indent=1, sort_keys=True) + "\n")
    yield _file(f"{_APPTAINER}/runscript", f"#!/bin/sh\n{_start(settings)}")
    # Apptainer applies the user's --env between these two.
    yield _file(f"{_APPTAINER}/env/10-docker2singularity.sh", f"#!/bin/sh\n{_exports(env)}")
    yield _file(f"{_APPTAINER}/env/99-base.sh", _GPU_LIBRARIES)
    yield Entry("singularity", Kind.SYMLINK, 0o777, target=f"{_APPTAINER}/runscript")


def _start(settings: Mapping[str, Any]) -> str:
    """As in Docker, the user's arguments replace the command and follow the entry point."""
    entrypoint = settings.get("Entrypoint") or []
    command = settings.get("Cmd") or ([] if entrypoint else ["/bin/bash"])
    return (
        f"cd {shlex.quote(settings.get('WorkingDir') or '/')} || exit\n"
        f'[ "$#" -gt 0 ] || set -- {shlex.join(command)}\n'
        f'exec {shlex.join(entrypoint)} "$@"\n'
    )


def _exports(env: Mapping[str, str]) -> str:
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items())


def _file(path: str, text: str) -> Entry:
    return file_entry(path, text.encode(), 0o755 if text.startswith("#!") else 0o644)

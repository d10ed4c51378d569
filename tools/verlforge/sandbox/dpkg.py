"""Configures unpacked debs with their own scripts, so that a root is an ordinary Debian system."""

import dataclasses
import re
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from verlforge.archive.deb import AR_MAGIC, control_files
from verlforge.archive.entry import Entry, Kind, file_entry, tar_entries
from verlforge.archive.tar import tar_chunks
from verlforge.core.errors import UserError
from verlforge.sandbox.outputs import output_file
from verlforge.sandbox.sandbox import Mount, Sandbox


def configuration(debs: Sequence[Path], trees: Sequence[Path], work: Path) -> Iterator[Entry]:
    """Yields what installing `debs` adds to `trees`, which hold their unpacked files."""
    (work / "debs").mkdir()
    for deb in debs:
        (work / "debs" / deb.name).write_bytes(_hollow(deb, trees))
    script = Path(__file__).with_name("configure.sh").read_text()
    mounts = [Mount(work, "/tmp/work", writable=True)]
    sandbox = Sandbox(trees, mounts=mounts, ignore_chown=True, ignore_modes=True, scratch=work)
    result = sandbox.run(["bash", "-c", f"exec 2>&1\n{script}"])
    fix = "leave out the deb whose script failed, or stop pruning a file that the script needs."
    if "No space left on device" in result.stdout:
        fix = "free some space with //tools:disk, or move VERLFORGE_CACHE to a larger disk."
    result = dataclasses.replace(result, stdout=_up_to_first_failure(result.stdout))
    result.check("dpkg could not configure the debs", fix)
    if not (archive := output_file(work, "changes.tar")):
        raise UserError("a deb's script removed /tmp/work/changes.tar.", fix)
    with archive.open("rb") as changes:
        for entry in tar_entries(changes):
            # Scripts could not hand files to other owners, so these bits would now grant root.
            yield dataclasses.replace(entry, mode=entry.mode & ~(stat.S_ISUID | stat.S_ISGID))


def _up_to_first_failure(output: str) -> str:
    """dpkg carries on after a script fails, so its last lines do not show the cause."""
    failure = re.search(r"^dpkg: error processing .*\n.*", output, re.MULTILINE)
    return output[: failure.end()] if failure else output


def _hollow(deb: Path, trees: Sequence[Path]) -> bytes:
    """Returns the deb with only its configuration files, whose hashes dpkg records."""
    control = control_files(deb)
    listed = b"".join(control["conffiles"].chunks).decode() if "conffiles" in control else ""
    data: dict[str, Entry] = {}
    for path in (line.lstrip("/") for line in listed.splitlines() if line.startswith("/")):
        for file in (tree / path for tree in trees):
            if file.is_file() and file.resolve() == file:  # A link may lead out of the tree.
                data[path] = file_entry(f"./{path}", file.read_bytes(), file.stat().st_mode & 0o777)
    top = Entry("./", Kind.FOLDER, 0o755)
    members = {
        "debian-binary": b"2.0\n",
        "control.tar": b"".join(tar_chunks(control.values(), gnu=True)),
        "data.tar": b"".join(tar_chunks([top, *data.values()], gnu=True)),
    }
    return AR_MAGIC + b"".join(
        f"{name:<16}{0:<12}{0:<6}{0:<6}{644:<8}{len(content):<10}`\n".encode() + content
        for name, content in members.items()
    )

"""Finds an image's programs as the kernel and a shell would, and says why one cannot start."""

import posixpath
import re
import shlex
import stat
from collections.abc import Iterator

from verlforge.audit.files import Files
from verlforge.audit.image import Image

PYTHON_NAMES = ("python3", "python")
_LONGEST_HEAD = 1024
_MOST_LINKS = 40


def path_folders(image: Image) -> list[str]:
    return [posixpath.normpath(f) for f in image.env["PATH"].split(":") if f.startswith("/")]


def is_listed(files: Files, path: str) -> bool:
    """Whether its folder has it, even as a link that leads nowhere."""
    folder, name = posixpath.split(path)
    return (real := files.resolve(folder)) is not None and posixpath.join(real, name) in files.nodes


def on_path(image: Image, name: str) -> Iterator[str]:
    """Yields each place on PATH that has the name, whether or not it can start."""
    paths = (f"{folder}/{name}" for folder in path_folders(image))
    return (path for path in paths if is_listed(image.files, path))


def find(image: Image, word: str) -> str:
    """Returns the file that a command's first word stands for, or "" if PATH has none."""
    if "/" in word:
        return posixpath.normpath(posixpath.join(image.working_folder, word))
    found = list(on_path(image, word))
    return next((path for path in found if not _file_fault(image.files, path)), "".join(found[:1]))


def is_python(path: str) -> bool:
    return bool(re.fullmatch(r"python[\d.]*t?", posixpath.basename(path)))


def interpreter_of(image: Image, script: str) -> str:
    """Returns the program that a script's first lines name, or "" if it is not a script."""
    if not (file := image.files.on_host(script)):
        return ""
    with file.open("rb") as stream:
        head = stream.read(_LONGEST_HEAD).decode(errors="replace")
    # Installers go through a shell if the path of Python is long or has a space.
    if through_shell := re.match(r"#!/bin/sh\n'''exec' (\"/[^\"$]+\"|'/[^']+'|/\S+) ", head):
        return through_shell[1].strip("\"'")
    if not (line := re.match(r"#![ \t]*([^ \t\n]+)[ \t]*(.*)", head)):
        return ""
    if posixpath.basename(line[1]) == "env" and re.fullmatch(r"\w[\w.-]*\r?", line[2].strip(" ")):
        return find(image, name := line[2].strip(" ")) or name
    return line[1]


def fault_of(image: Image, path: str) -> tuple[str, str] | None:
    """Returns why the kernel would refuse to start the file, and a fix."""
    if fault := _file_fault(image.files, path):
        return fault
    interpreter = interpreter_of(image, path)
    if interpreter.endswith("\r"):
        return "its first line ends in a carriage return", "save it with Unix line ends."
    if interpreter and (interpreter[0] != "/" or _file_fault(image.files, interpreter)):
        return (
            f"its first line names {interpreter}, which is missing or cannot start",
            "install it again with the image's Python or shell, or correct its first line.",
        )
    return None


def _file_fault(files: Files, path: str) -> tuple[str, str] | None:
    if not is_listed(files, path):
        return "it does not exist", "install it, or copy it into the image."
    if not (real := files.resolve(path)):
        target = _last_target(files, path)
        return (
            f"it is a link to {target}, which does not exist",
            f"copy or install {target} into the image too, or make the link again.",
        )
    mode = files.nodes[real].mode if real in files.nodes else 0
    if not (stat.S_ISREG(mode) and mode & 0o111):
        return "it is not an executable file", f"run `chmod +x {shlex.quote(real)}`, or remove it."
    return None


def _last_target(files: Files, path: str) -> str:
    for _ in range(_MOST_LINKS):
        folder, name = posixpath.split(path)
        real = files.resolve(folder)
        if not (real and (target := files.link_target(posixpath.join(real, name)))):
            break
        path = posixpath.normpath(posixpath.join(real, target))
    return path


def first_python(image: Image) -> str:
    """Returns the Python that the image's author meant, even if it is broken, or "" if none.

    A shell passes over a broken one and starts the next, which has other packages.
    """
    files = image.files
    for folder in path_folders(image):
        paths = [f"{folder}/{name}" for name in PYTHON_NAMES]
        if listed := [path for path in paths if is_listed(files, path)]:
            return next((path for path in listed if not fault_of(image, path)), listed[0])
        if folder.endswith("/bin") and files.on_host(f"{posixpath.dirname(folder)}/pyvenv.cfg"):
            return paths[-1]
    return ""


def start_command(image: Image) -> tuple[list[str], bool]:
    """Returns the words that a container starts with, and whether they are from a shell's line.

    A line is read only if it is one simple command.
    """
    parts = (image.settings.get(key) or [] for key in ("Entrypoint", "Cmd"))
    words = [str(word) for part in parts if isinstance(part, list) for word in part]
    is_line = words[1:2] == ["-c"] and posixpath.basename(words[0]) in ("sh", "bash")
    if is_line and re.fullmatch(r"[\w./][\w./-]*( [\w ./:=,-]*)?", line := "".join(words[2:3])):
        return line.removeprefix("exec ").split(), True
    return words if any(words[:1]) else [], False

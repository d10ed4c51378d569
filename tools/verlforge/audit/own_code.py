"""Finds the Python files of a distribution, of its commands, and of the image's own command."""

import posixpath
import re
from collections.abc import Iterator

from verlforge.audit.files import Files
from verlforge.audit.image import Image
from verlforge.audit.imports import top_level
from verlforge.audit.python import Distribution, Python

_NOT_THE_PRODUCT = {"benchmarks", "examples", "test", "testing", "tests"}
# A package often puts such a folder on sys.path, so its imports mean other modules than ours.
_VENDORED = re.compile(r"/_*(vendor(ed)?|extern(als)?|third_?party(_files)?)/")
_SCRIPTS_SECTION = re.compile(r"(?ms)^\[(?:console|gui)_scripts\](.*?)(?=^\[|\Z)")
_FIRST_LINE = re.compile(rb"#![^\n]*python|#!/bin/sh\n'''exec'")


def modules_of(own: Distribution, files: Files, python: Python, vendored: bool) -> list[str]:
    """Returns the files of its public packages, and of any package that holds a command."""
    modules = {module.replace(".", "/") for module in top_level(own, files, python)}
    entries = [path for path in entry_modules(own, files, python) if path in own.files]
    for path in entries:
        top = path.removeprefix(f"{own.site}/").partition("/")[0]
        modules |= {top} if files.resolve(f"{own.site}/{top}/__init__.py") else set()
    sites = [site for site in python.sites if site.startswith(own.site)]
    tops = [f"{site}/{module}" for site in sites for module in sorted(modules)]
    return [
        path
        for top in tops
        for path in [f"{top}.py", *files.below(top)]
        if path.endswith(".py")
        and not _NOT_THE_PRODUCT & set(path.removeprefix(own.site).split("/"))
        and (vendored or not _VENDORED.search(path.removeprefix(top)))
        # A folder without __init__.py may be shared, as `google` is.
        and (path in own.files or not own.files or files.on_host(f"{top}/__init__.py"))
        and files.on_host(path)
    ]


def entry_modules(own: Distribution, files: Files, python: Python) -> Iterator[str]:
    """Gives the files that its console scripts start in, even if another distribution has them."""
    for section in _SCRIPTS_SECTION.findall(files.text(f"{own.info}/entry_points.txt")):
        for module in re.findall(r"(?m)^[^#=\n]+=[ \t]*([\w.]+)", section):
            if path := module_file(module, files, python):
                yield path


def module_file(module: str, files: Files, python: Python) -> str | None:
    stems = (f"{site}/{module.replace('.', '/')}" for site in python.sites)
    paths = (stem + ending for stem in stems for ending in ("/__init__.py", ".py"))
    return next(filter(files.on_host, paths), None)


def scripts_of(own: Distribution, files: Files) -> list[str]:
    """Returns the Python scripts that it installs in a bin folder."""
    outside = (path for path in own.files if not path.startswith(f"{own.site}/"))
    return [p for p in outside if posixpath.dirname(p).endswith("/bin") and _is_script(p, files)]


def started_scripts(image: Image) -> list[str]:
    """Returns the Python scripts that the image's entry point and command name."""
    words = [*(image.settings.get("Entrypoint") or []), *(image.settings.get("Cmd") or [])]
    folder = image.settings.get("WorkingDir") or "/"
    paths = (
        image.files.resolve(posixpath.join(parent, word))
        for word in " ".join(words).split()
        for parent in [folder, *image.env["PATH"].split(":")]
    )
    return sorted({path for path in paths if path and _is_script(path, image.files)})


def _is_script(path: str, files: Files) -> bool:
    if not (file := files.on_host(path)):
        return False
    with file.open("rb") as content:
        return path.endswith(".py") or bool(_FIRST_LINE.match(content.read(256)))

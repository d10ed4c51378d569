"""Translates a list of installed Python packages, in the form that `pip freeze` prints."""

import posixpath
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from verlforge.config.requirements.model import Line
from verlforge.core.errors import UserError
from verlforge.importing.choices import Choices, choose_apt, choose_vendor, choose_version
from verlforge.importing.context import Context
from verlforge.importing.draft import Draft, Kind
from verlforge.importing.options import UntranslatableError
from verlforge.importing.python_packages import Install, PythonPackages, remote_requirement

_CONDAS_BUILDS = (
    r"/(conda|croot|conda-bld|feedstock_root|rattler-build\w*|tmp/build|opt/concourse)/"
)
# These come with conda or with the distribution. PyPI lacks them, or has another project's.
_OF_THE_SYSTEM = re.compile(
    r"conda(-.*)?|anaconda-.*|(lib)?mamba(py)?|menuinst|pycosat|mkl-(fft|random|service)"
    r"|python-apt|dbus-python|pygobject|distro-info|unattended-upgrades|ssh-import-id"
)


def from_freeze(
    text: str, name: str, workspace: Path, choices: Choices
) -> tuple[Draft, list[Install]]:
    draft = Draft()
    lines = [Line(line, f"{name}:{number}") for number, line in enumerate(text.splitlines(), 1)]
    choose_version(draft, choices, "", name)
    install = add_installed(draft, lines, workspace, name)
    if not install.required:
        first = next((note.origin for note in draft.notes), name)
        raise UserError(
            f"{first}: this is neither a Dockerfile nor a list of Python packages.",
            "name a Dockerfile, an image, or the file from `pip freeze > freeze.txt`.",
        )
    choose_apt(draft, choices, ("debian", "trixie"), name)
    choose_vendor(draft, choices, {}, name)
    advice = (
        "It names neither the system nor the Python, so check `apt` and `python`. Add the debs and "
        "the variables that you need."
    )
    draft.note(Kind.DIFFERS, name, "pip freeze", advice)
    return draft, [install]


def add_installed(draft: Draft, lines: Iterable[Line], workspace: Path, origin: str) -> Install:
    packages = PythonPackages(draft, Context(workspace, workspace, []), draft.keys["python"])
    install = Install(origin)
    for line in lines:
        if text := re.split(r"(?<!\S)#", line.text, maxsplit=1)[0].strip():
            try:
                _add(packages, Line(text, line.origin), install)
            except UntranslatableError as error:
                draft.note(Kind.TO_DO, line.origin, text, str(error))
    return install


def _add(packages: PythonPackages, line: Line, install: Install) -> None:
    draft, text = packages.draft, re.sub(r"^(-e|--editable)[ =]*", "", line.text)
    if index := re.fullmatch(r"(-i|--index-url|--extra-index-url)[ =]+(\S+)", text):
        install.indexes[index[2]] = True
        return
    if text.startswith("-") or text.endswith("\\"):
        raise UntranslatableError(
            "`pip freeze` prints no such line. List this file under `requirements` instead."
        )
    if _OF_THE_SYSTEM.fullmatch(canonicalize_name(re.split(r"[^\w.-]", text)[0])):
        draft.note(Kind.NOT_NEEDED, line.origin, text)
    elif local := re.fullmatch(r"(?:([\w.-]+) *@ *)?(?:file://)?([/.]\S*)", text):
        _add_local(packages, local[1], unquote(local[2].partition("#")[0]), line, install)
    else:
        requirement = remote_requirement(text, install)
        if "+" in str(requirement.specifier) and not install.indexes:
            draft.clues.append(text)
            requirement.specifier = SpecifierSet(str(requirement.specifier).partition("+")[0])
            advice = (
                f"PyPI has no such build, so the stack asks for {requirement}. To get that build, "
                "restore the version and declare its index under `indexes`."
            )
            draft.note(Kind.TO_DO, line.origin, text, advice)
        packages.add(requirement, install)


def _add_local(
    packages: PythonPackages, name: str | None, path: str, line: Line, install: Install
) -> None:
    wheel = re.fullmatch(r"[^-]+-(\d[\w.!]*)[^/]*\.whl", posixpath.basename(path))
    folder = Path(posixpath.normpath(packages.context.workspace / path))
    if name and (wheel or re.search(_CONDAS_BUILDS, path)):
        requirement: Requirement = remote_requirement(
            f"{name}=={wheel[1]}" if wheel else name, install
        )
        packages.add(requirement, install)
        advice = "It came from conda or from a file, and now comes from PyPI."
        if not wheel:
            advice = (
                "conda installed it, and this line has no version, so locking picks one from PyPI. "
                "`pip list --format=freeze` prints the versions."
            )
        packages.draft.note(Kind.DIFFERS, line.origin, name, advice)
    elif folder.is_relative_to(packages.context.workspace) and folder.is_dir():
        packages.add_project(folder, "", install)
    else:
        raise UntranslatableError(
            "It was installed from a folder. Put the project into the workspace, and list it under "
            "`native` as //FOLDER."
        )

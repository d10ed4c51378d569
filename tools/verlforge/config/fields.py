"""The validated types of values that stacks and recipes share."""

import posixpath
import re
from typing import Annotated, Literal

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion
from pydantic import AfterValidator, Field, ValidationInfo

from verlforge.core.urls import filename_of, without_credentials

_REVISION = r"\w[\w./+-]*"
_GIT_LOCATION = (
    r"(git|https?|ssh)://(\w[\w.-]*@)?(\w[\w.-]*|\[[\da-fA-F:]+\])(:\d+)?"
    rf"/((?![@?])[!-~])+(@{_REVISION})?"
)


def matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!a} is not {expected}")
        return text

    return AfterValidator(check)


def _parsed(text: str) -> Requirement:
    try:
        return Requirement(text)
    except (InvalidRequirement, RecursionError):
        shown = without_credentials(text)
        raise ValueError(f"{shown!a} is not a requirement such as 'ray[default]==2.54.1'") from None


def _requirement(text: str) -> str:
    if (requirement := _parsed(text)).url:
        raise ValueError(f"only a stack's `wheels` can give a URL for {requirement.name}")
    return str(requirement)


def _wheel_request(text: str) -> str:
    requirement = _parsed(_with_name(text))
    if (url := requirement.url) and url.startswith("git+"):
        requirement.url = _git_request(url, requirement.name)
    elif url:
        name = _project_of(_url(url))
        if name != canonicalize_name(requirement.name):
            raise ValueError(f"the URL of {requirement.name} is that of a wheel of {name}")
    return str(requirement)


def _with_name(text: str) -> str:
    """Adds the project's name to a bare URL, which pip also accepts."""
    if text.startswith("git+"):
        if not (egg := re.search(r"[#&]egg=([^&\s]+)", text)):
            _git_request(text.split()[0], "this package")  # It may hold a password.
            raise ValueError(f"give the package's name too, as in 'NAME @ {text}'")
        return f"{egg[1]} @ {text}"
    return f"{_project_of(text)} @ {text}" if re.match("https?://", text) else text


def _git_request(url: str, name: str) -> str:
    """Returns git+URL[@REF][#subdirectory=DIR]."""
    location, _, fragment = _without_password(url.removeprefix("git+")).partition("#")
    if not re.fullmatch(_GIT_LOCATION, location, re.ASCII):
        raise ValueError(
            f"write the URL of {name} as git+https://HOST/ORG/NAME@REF or "
            "git+ssh://git@HOST/ORG/NAME@REF, where REF is a tag, a branch or a commit"
        )
    options = dict(part.partition("=")[::2] for part in fragment.split("&") if part)
    egg = re.split(r"[\[=<>!~]", options.pop("egg", name))[0]
    if canonicalize_name(egg) != canonicalize_name(name):
        raise ValueError(f"the URL of {name} says egg={egg}; remove that, or correct the name")
    folder = posixpath.normpath(options.pop("subdirectory", "."))
    if options:
        raise ValueError(f"the URL of {name} can have only subdirectory=DIR after its #")
    if folder.startswith("/") or ".." in folder.split("/"):
        raise ValueError(f"the subdirectory of {name} must be a folder inside the repository")
    return f"git+{location}" + f"#subdirectory={folder}" * (folder != ".")


def _project_of(url: str) -> str:
    try:
        return parse_wheel_filename(filename_of(url))[0]
    except (InvalidWheelFilename, InvalidVersion):
        raise ValueError(f"'{filename_of(url)}' is not the name of a wheel") from None


def _without_password(text: str) -> str:
    if re.match(r"https?://[^/]*@|\w+://[^/@:]*:[^/]*@", text):
        raise ValueError("a URL must hold no credentials; put them into ~/.netrc")
    return text


def _url(text: str) -> str:
    if not re.fullmatch(r"https?://[!-~]+", _without_password(text)):
        raise ValueError(f"{text!a} is not an http or https URL")
    return text


def _git_url(text: str) -> str:
    if not re.fullmatch(r"((git|https?|ssh)://|\w[\w.-]*@[\w.-]+:)[!-~]+", _without_password(text)):
        raise ValueError(f"{text!a} is not a repository's URL such as https://HOST/ORG/NAME")
    return text


def _absolute_path(text: str) -> str:
    if not text.startswith(("/", "${")) or ".." in text.split("/"):
        raise ValueError(f"'{text}' is not an absolute path in the image")
    if "/.wh." in text or "\0" in text:
        raise ValueError(f"{text!a} is a name that no file in a layer can have")
    return posixpath.normpath(re.sub("^/+", "/", text))


def relative_path(text: str, expected: str) -> str:
    """Returns the normal form of a path that can be part of a Bazel label."""
    if not text or text.startswith(("/", "~/")):
        raise ValueError(f"{text!a} is not {expected}")
    if "\\" in text:
        raise ValueError(f"'{text}' has a backslash; separate folders with /")
    path = posixpath.normpath(text)
    if found := re.search(r"[:\0-\x1f\x7f]|^@", path):
        raise ValueError(f"Bazel cannot name {text!a} because of its {found[0]!a}; rename the file")
    return path


def _folder_file(text: str, info: ValidationInfo) -> str:
    expected = "a relative path inside the folder"
    path = relative_path(text, expected)
    if path == "." or ".." in text.split("/"):
        raise ValueError(f"{text!a} is not {expected}")
    # Locks hold a digest of these two keys as they were typed, such as `folder: src/`.
    is_locked = info.field_name in ("folder", "requires_file") and not text.startswith("./")
    return text if is_locked else path


Vendor = Literal["cpu", "rocm", "cuda"]
Gigabytes = Annotated[float, Field(gt=0, le=1 << 16)]
"""The limit keeps the megabytes of 16 parallel jobs within Starlark's 32-bit integers."""
Count = Annotated[int, Field(ge=0, le=1_000_000)]
PythonRequirement = Annotated[str, AfterValidator(_requirement)]
WheelRequest = Annotated[str, AfterValidator(_wheel_request)]
Url = Annotated[str, AfterValidator(_url)]
GitUrl = Annotated[str, AfterValidator(_git_url)]
Revision = Annotated[str, matching(_REVISION, "a tag, a branch or a commit")]
ImagePath = Annotated[str, AfterValidator(_absolute_path)]
Name = Annotated[
    str, matching(r"[A-Za-z0-9][\w.-]*", "a name of letters, digits, '_', '.' and '-'")
]
Variable = Annotated[str, matching(r"[A-Za-z_]\w*", "the name of an environment variable")]
FolderFile = Annotated[str, AfterValidator(_folder_file)]
DebRequest = Annotated[
    str,
    matching(
        r"[a-z0-9][a-z0-9+.-]+(/[a-z][\w-]*|=[\w.:+~-]+)?",
        "a deb's NAME, NAME/SUITE or NAME=VERSION",
    ),
]
CondaRequest = Annotated[
    str,
    matching(r"[a-z0-9_][\w.-]*([ =<>!~][\w .*=<>!~,|+-]+)?", "a conda spec such as 'python=3.12'"),
]

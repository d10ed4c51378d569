"""Turns one requirement, with or without a URL, or one index into `Requirements`."""

import copy
import dataclasses
import functools
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion

from verlforge.config.requirements import files
from verlforge.config.requirements.model import Line, LocalProject, Requirements
from verlforge.core.errors import UserError
from verlforge.core.urls import filename_of, for_log

ARCHIVE = re.compile(r"\.(whl|zip|tar|tgz|tar\.(gz|bz2|xz|zst))$", re.IGNORECASE)
_GIT_SCHEMES = ("git+https", "git+http", "git+ssh", "git+git")


def shown(text: str) -> str:
    """Quotes a user's text without credentials, even where they are not properly escaped."""
    return ascii(for_log(re.sub(r"(?<=://)[^/\s:]*:(?!\d+/).*@", "***@", text))[:200])


def parsed(text: str, origin: str) -> Requirement:
    try:
        requirement = Requirement(text)
    except (InvalidRequirement, RecursionError):
        refuse_variables(text, origin)
        raise UserError(
            f"{origin}: {shown(text)} is not a requirement.",
            "write one requirement, such as ray[default]>=2.50,<3 or "
            "NAME @ git+https://HOST/ORG/NAME@TAG.",
        ) from None
    requirement.name = canonicalize_name(requirement.name)
    requirement.extras = {canonicalize_name(extra) for extra in requirement.extras}
    return requirement


def refuse_variables(text: str, origin: str) -> None:
    if variable := re.search(r"\$\{\w+\}", text):
        raise UserError(
            f"{origin}: {variable[0]} is not expanded, because an image must not depend on the "
            "environment of whoever builds it.",
            "write the value in its place. Credentials belong in ~/.netrc.",
        )


def line_of(requirement: Requirement, origin: str) -> Line:
    """The caller has found that the marker applies, so it is left out."""
    plain = copy.copy(requirement)
    plain.marker = None
    return Line(str(plain), origin)


def limit(requirement: Requirement, origin: str) -> Line:
    """Returns a constraint or an override."""
    if requirement.url:
        raise url_in_limit(requirement.name, origin)
    return line_of(requirement, origin)


def url_in_limit(name: str, origin: str) -> UserError:
    return UserError(
        f"{origin}: a constraint or an override cannot take {name} from a URL or a folder.",
        "list it among the requirements instead. Whatever needs the package then gets that copy.",
    )


def local(requirement: Requirement, folder: Path, origin: str) -> Requirements:
    return Requirements(
        wheels=[Line(_name_and_extras(requirement), origin)],
        projects=[LocalProject(folder, origin)],
    )


def local_archive(path: str, origin: str) -> UserError:
    return UserError(
        f"{origin}: {shown(path)} is a package file on disk, which a lock cannot point to.",
        "publish it on an index or a web server and name it there, or give the folder of its "
        "source.",
    )


def remote(requirement: Requirement, url: str, origin: str) -> Requirements:
    """Returns a requirement that is met by a wheel's URL or by a git repository."""
    parts = _split(_without_variable_credentials(url), origin)
    if parts.password or (parts.username and parts.scheme != "git+ssh"):
        raise UserError(
            f"{origin}: the URL has credentials in it, which would be written into the lock.",
            "take them out of the URL, and put them into ~/.netrc.",
        )
    fragment = dict(parse_qsl(parts.fragment.replace("+", "%2B"), keep_blank_values=True))
    fragment.pop("egg", None)
    hashes = {}
    if parts.scheme in _GIT_SCHEMES:
        url = _git_url(parts, fragment.pop("subdirectory", ""), origin)
    elif parts.scheme in ("http", "https"):
        url = parts._replace(fragment="").geturl()
        if (name := _project_of_wheel(url, origin)) != requirement.name:
            raise UserError(
                f"{origin}: the URL of {requirement.name} is that of a wheel of {name}.",
                "correct the name or the URL.",
            )
        if "sha256" in fragment:
            hashes[name] = sha256_hashes([f"sha256:{fragment.pop('sha256')}"], origin)
    else:
        raise _unusable_url(origin)
    if fragment:
        raise UserError(
            f"{origin}: {shown(min(fragment))} after the # of the URL is not supported.",
            "remove it. A wheel's URL may have #sha256=, and a repository's #subdirectory=.",
        )
    return Requirements([Line(f"{_name_and_extras(requirement)} @ {url}", origin)], hashes=hashes)


def git_url(repository: str, revision: str | None, subdirectory: str | None) -> str:
    """Writes a git source as pip spells it."""
    url = f"git+{repository.removeprefix('git+')}" + (f"@{quote(revision)}" if revision else "")
    return url + (f"#subdirectory={quote(subdirectory)}" if subdirectory else "")


def name_in(url: str, origin: str) -> str:
    """Returns the name for a URL that stands alone. It may have extras."""
    parts = _split(_without_variable_credentials(url), origin)
    fragment = dict(parse_qsl(parts.fragment))
    if "egg" in fragment:
        return fragment["egg"]
    if parts.scheme in ("http", "https"):
        return _project_of_wheel(url, origin)
    if parts.scheme not in _GIT_SCHEMES:
        raise _unusable_url(origin)
    # Only the repository knows the real name, and locking checks this one against it.
    folder = Path(parts.path.partition("@")[0], fragment.get("subdirectory", ""))
    return re.sub(r"[\W_]+", "-", folder.name.removesuffix(".git"), flags=re.ASCII).strip("-")


def index(url: str, origin: str, packages: Collection[str] = ()) -> Requirements:
    """Returns an index that a file names, and the packages that it assigns to that index."""
    if not re.match("https?://|\\$", url, re.IGNORECASE):
        raise UserError(
            f"{origin}: the index {shown(url)} is not an http or https URL.",
            "serve the packages from an index, and declare it under the stack's `indexes`.",
        )
    parts = _split(re.sub(r"(?<=://)[^/]*@", "", url, count=1), origin)
    line = Line(f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}", origin)
    if parts.hostname == _host_of_pypi():
        return Requirements()
    return Requirements(indexes=[line], index_of=dict.fromkeys(packages, line))


def sha256_hashes(hashes: Iterable[str], origin: str) -> list[str]:
    """Picks the SHA-256 hashes from a list of ALGORITHM:HEX, which must have one."""
    found = {each.lower() for each in hashes if not each.startswith(("sha384:", "sha512:"))}
    if not found or not all(re.fullmatch("sha256:[0-9a-f]{64}", each) for each in found):
        raise UserError(
            f"{origin}: a hash here is not sha256: followed by 64 hexadecimal digits.",
            "write the hashes again, for example with `pip-compile --generate-hashes`.",
        )
    return sorted(each.removeprefix("sha256:") for each in found)


def with_hashes(requirements: Requirements, name: str, hashes: list[str]) -> Requirements:
    if not hashes:
        return requirements
    return requirements + dataclasses.replace(requirements, hashes={name: hashes})


def _name_and_extras(requirement: Requirement) -> str:
    extras = ",".join(sorted(requirement.extras))
    return f"{requirement.name}[{extras}]" if extras else requirement.name


@functools.cache
def _host_of_pypi() -> str | None:
    # The import takes a while, and most files name no index.
    from packageurl.contrib.purl2url import get_repo_url

    return urlsplit(str(get_repo_url("pkg:pypi/pip"))).hostname  # type: ignore[no-untyped-call]


def _without_variable_credentials(url: str) -> str:
    """`https://${TOKEN}@HOST` only says that credentials are needed, and ~/.netrc has those."""
    return re.sub(r"(https?://)([^/@:]*:)?\$\{\w+\}(:[^/@]*)?@", r"\1", url, count=1)


def _split(url: str, origin: str) -> SplitResult:
    refuse_variables(url, origin)
    try:
        parts = urlsplit(url)
        if parts.hostname and parts.port != 0 and re.fullmatch("[!-~]+", url):
            return parts
    except ValueError:
        pass
    raise _unusable_url(origin)


def _unusable_url(origin: str) -> UserError:
    return UserError(
        f"{origin}: this URL is not valid, or is of a kind that is not supported.",
        "write it like https://HOST/PATH, git+https://HOST/ORG/NAME@TAG or "
        "git+ssh://git@HOST/ORG/NAME@TAG. Credentials belong in ~/.netrc.",
    )


def _git_url(parts: SplitResult, subdirectory: str, origin: str) -> str:
    path, at, revision = parts.path.partition("@")
    if parts.query:
        raise _unusable_url(origin)
    if at and not re.fullmatch(r"\w[\w./+-]*", unquote(revision), re.ASCII):
        raise UserError(
            f"{origin}: {shown(unquote(revision))} is not a tag, a branch or a commit.",
            "correct what follows the @ in the URL.",
        )
    if not files.is_inside(Path(subdirectory)):
        raise UserError(
            f"{origin}: the subdirectory {shown(subdirectory)} is outside the repository.",
            "give the project's folder, relative to the top of the repository.",
        )
    folder = files.normalised(Path(subdirectory))
    url = f"{parts.scheme}://{parts.netloc}{path}{at}{unquote(revision)}"
    return f"{url}#subdirectory={quote(str(folder))}" if folder.parts else url


def _project_of_wheel(url: str, origin: str) -> str:
    try:
        return parse_wheel_filename(filename_of(url))[0]
    except (InvalidWheelFilename, InvalidVersion):
        raise UserError(
            f"{origin}: the URL leads to {shown(filename_of(url))}, which is not a wheel.",
            "give the URL of a wheel, a version from an index, or the source as "
            "NAME @ git+https://HOST/ORG/NAME@TAG.",
        ) from None

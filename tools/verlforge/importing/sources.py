"""Asks git repositories and private indexes what a Dockerfile does not say about its packages."""

import contextlib
import json
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qs, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from verlforge.archive.package import reading, source_entries
from verlforge.config.requirements import entries
from verlforge.core.errors import UserError, report
from verlforge.download.http_clients import client_for, index_url
from verlforge.download.http_logins import login_for, with_login_of
from verlforge.download.simple_index import JSON_FORM, listing
from verlforge.download.transfer import TransferError
from verlforge.importing.draft import Draft, Kind, name_of_server
from verlforge.importing.python_packages import Install
from verlforge.importing.secrets import HIDDEN, holds_secret, without_login
from verlforge.lock.context import LockContext
from verlforge.lock.provided import Provided
from verlforge.lock.urls import UrlResolver

_PLACEHOLDER = "list-its-packages-here"
_LARGEST_WHEEL = 200 << 20


def complete_sources(
    draft: Draft, installs: Sequence[Install], context: LockContext | None
) -> None:
    """Names the git requirements and writes `indexes`. With no context, no server is asked."""
    for install in installs:
        for requirement in list(install.required):
            if (requirement.url or "").startswith("git+"):
                _read_repository(draft, install, requirement, context)
        for url in install.logins:
            _note_login(draft, install.origin, url)
    indexes: dict[str, _Index] = {}
    for install in installs:
        for url, is_extra in install.indexes.items():
            if plain := _declared(draft, url, install):
                index = indexes.setdefault(plain, _Index(plain, install.origin))
                index.installs.append(install)
                index.replaces_default |= not is_extra
                if url != without_login(url):
                    is_spelled_out = HIDDEN not in url and not re.search("[:/]@|//:", url)
                    index.login = url if is_spelled_out else ""
                    _note_login(draft, install.origin, plain, context)
    taken: set[str] = set()
    for index in indexes.values():
        names = [n for n in _packages(draft, index, context, len(indexes) == 1) if n not in taken]
        taken.update(names)
        if names or any(index.url in install.indexes_of_files for install in index.installs):
            found = draft.keys.setdefault("indexes", {})
            name = name_of_server(index.url)
            name += f"-{len(found) + 1}" * (name in found)
            found[name] = {"url": index.url, "packages": names or [f"none-from-{name}"]}


def _declared(draft: Draft, url: str, install: Install) -> str:
    """Returns the URL that a stack would have, or nothing for PyPI itself."""
    try:
        if holds_secret(plain := without_login(url)) or HIDDEN in plain:
            raise UserError("its URL holds a token", "")
        return "".join(line.text for line in entries.index(plain, "").indexes)
    except UserError:
        advice = "Declare this index under `indexes`, by an http or https URL that holds no token."
        draft.note(Kind.TO_DO, install.origin, url, advice)
        return ""


def _note_login(draft: Draft, origin: str, url: str, context: LockContext | None = None) -> None:
    if login_for(index_url(url, context.settings) if context else url):
        draft.note(Kind.DIFFERS, origin, url, "Its credentials now come from this machine.")
    else:
        advice = (
            "A stack holds no credentials. Before you lock, add a line to ~/.netrc with `machine "
            f"{urlsplit(url).hostname}`, followed by `login` and `password` and their values."
        )
        draft.note(Kind.TO_DO, origin, url, advice)


def _read_repository(
    draft: Draft, install: Install, requirement: Requirement, context: LockContext | None
) -> None:
    is_guessed = requirement.name in install.guessed
    if not (is_guessed or install.indexes):
        return
    project: Mapping[str, Any] = {}
    # Locking reports a repository that it cannot read, with the fix.
    with contextlib.suppress(UserError, ValueError):
        project = _project_in(requirement, context, install.origin) if context else {}
    install.required += _parsed(project.get("dependencies", []))
    if is_guessed and isinstance(name := project.get("name"), str):
        old, requirement.name = requirement.name, canonicalize_name(name)
        if old in draft.keys.get("without_requirements", []):
            draft.discard("without_requirements", old)
            draft.add("without_requirements", requirement.name)
        if draft.wheels.pop(old, None):
            draft.require(requirement)
    elif is_guessed:
        advice = f"The name {requirement.name} comes from the URL. Locking says if it is another."
        draft.note(Kind.DIFFERS, install.origin, str(requirement.url), advice)


def _project_in(requirement: Requirement, context: LockContext, origin: str) -> Mapping[str, Any]:
    parts = urlsplit(str(requirement.url).removeprefix("git+"))
    path, _, revision = parts.path.partition("@")
    url = parts._replace(path=path, fragment="").geturl()
    pin = UrlResolver(context, []).git(requirement.name, "", url, revision or "HEAD", origin)
    wanted = "/".join(["src", *parse_qs(parts.fragment).get("subdirectory", []), "pyproject.toml"])
    [archive] = context.downloaded([pin])
    with reading(archive):
        for entry in source_entries(archive, "src"):
            if entry.path == wanted:
                return dict(tomllib.loads(b"".join(entry.chunks).decode()).get("project", {}))
    return {}


def _parsed(texts: Iterable[str]) -> list[Requirement]:
    found = []
    for text in texts:
        with contextlib.suppress(InvalidRequirement):  # Locking reports it.
            found.append(Requirement(text))
    return found


@dataclass
class _Index:
    url: str
    origin: str
    login: str = ""
    """Its URL with credentials, if the source spells those out."""
    replaces_default: bool = False
    installs: list[Install] = field(default_factory=list)


def _packages(
    draft: Draft, index: _Index, context: LockContext | None, is_alone: bool
) -> list[str]:
    required = [each for install in index.installs for each in install.required]
    cause = "--offline is set"
    if context:
        report(f"Asking {index.url} which packages it has")
        try:
            return _Asker(index, context).packages(draft, required, is_alone)
        except TransferError as error:
            cause = str(error)
    advice = (
        f"It is not known which packages it has ({cause}). List them all under `indexes`, with "
        "those that others require, or import again once this machine can read it. If it only "
        "mirrors PyPI, remove it from `indexes`."
    )
    draft.note(Kind.TO_DO, index.origin, index.url, advice)
    names = sorted({each.name for each in required if not each.url})
    return names if names and index.replaces_default else [_PLACEHOLDER]


class _Asker:
    """It asks only the private index, so that no private name is sent anywhere else."""

    def __init__(self, index: _Index, context: LockContext) -> None:
        self._index, self._scratch = index, context.store.scratch() / "file"
        self._url = with_login_of(index.login or index.url, index_url(index.url, context.settings))
        self._client = client_for("wheel", context.settings, retries=1)

    def packages(self, draft: Draft, required: list[Requirement], is_alone: bool) -> list[str]:
        index = self._index
        if is_alone and self._files("pip"):
            advice = (
                "It also serves PyPI's packages, so all packages come from it. If it is only a "
                "mirror, remove it from `indexes`, and set it as pip's index on the machine."
            )
            draft.note(Kind.DIFFERS, index.origin, index.url, advice)
            return ["*"]
        found, seen = set[str](), set()
        is_complete, pending = True, [each for each in required if not each.url]
        for requirement in pending:  # The list grows with the requirements of what is found.
            name = canonicalize_name(requirement.name)
            if (key := (name, frozenset(requirement.extras))) in seen:
                continue
            seen.add(key)
            if file := _newest(self._files(name), requirement):
                found.add(name)
                requires = self._requires(file)
                is_complete &= requires is not None
                pending += [r for r in _parsed(requires or []) if _is_wanted(r, requirement)]
        if not is_complete:
            found.update(self._root_listing())
        advice = (
            f"Only {', '.join(sorted(found))} come from it. "
            if found
            else "No package was found in it. "
        ) + "If a public package requires another of its packages, add that under `indexes`."
        draft.note(Kind.DIFFERS if found else Kind.TO_DO, index.origin, index.url, advice)
        return sorted(found)

    def _files(self, name: str) -> list[dict[str, Any]]:
        try:
            return listing(self._client, self._url, name)
        except TransferError as error:
            # An index in a storage bucket answers 403 for a project that it lacks.
            if error.status in (403, 404):
                return []
            raise

    def _requires(self, file: Mapping[str, Any]) -> Sequence[str] | None:
        with contextlib.suppress(TransferError, UserError):
            if file.get("core-metadata") or file.get("dist-info-metadata"):
                return Provided.from_metadata(
                    self._client.page(f"{file['url']}.metadata", "*/*")[1]
                ).requires
            if file["filename"].endswith(".whl"):
                self._client.save(file["url"], self._scratch, size=_LARGEST_WHEEL)
                return Provided.from_wheel(self._scratch).requires
        return None

    def _root_listing(self) -> list[str]:
        """Returns nothing for an index that has no such page, or that mirrors PyPI."""
        names: list[str] = []
        with contextlib.suppress(TransferError, ValueError, KeyError, TypeError):
            text = self._client.page(f"{self._url}/", f"{JSON_FORM}, text/html;q=0.1")[1]
            names = re.findall(r"(?i)<a\b[^>]*>\s*([a-z0-9][\w.-]*)/?\s*</a>", text)
            names = names or [project["name"] for project in json.loads(text)["projects"]]
        return [] if "pip" in names else list(map(canonicalize_name, names))


def _newest(files: list[dict[str, Any]], requirement: Requirement) -> dict[str, Any] | None:
    fitting: dict[tuple[bool, Version, bool], dict[str, Any]] = {}
    for file in files:
        is_wheel = (name := file["filename"]).endswith(".whl")
        with contextlib.suppress(ValueError):
            version = (parse_wheel_filename(name) if is_wheel else parse_sdist_filename(name))[1]
            is_ours = not re.search(r"-(win|macosx)|aarch64", name)
            if is_ours and requirement.specifier.contains(version, prereleases=True):
                fitting[not version.is_prerelease, version, is_wheel] = file
    return fitting[max(fitting)] if fitting else None


def _is_wanted(requirement: Requirement, by: Requirement) -> bool:
    """Only extras are decided. To assign a package that is not needed does no harm."""
    extras = re.findall(r'extra == "([^"]+)"', str(requirement.marker or ""))
    return not requirement.url and (not extras or bool(by.extras.intersection(extras)))

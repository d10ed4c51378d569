"""Pins the requirements that name their own source: a wheel's URL or a git repository."""

import dataclasses
from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from verlforge.core.errors import UserError
from verlforge.core.lockfile import LockedFile
from verlforge.core.urls import filename_of, without_credentials
from verlforge.lock.git_projects import GitProject, git_project
from verlforge.lock.provided import Provided
from verlforge.lock.urls import UrlResolver
from verlforge.lock.uv import Uv


class DirectSources:
    def __init__(self, urls: UrlResolver, uv: Uv) -> None:
        self._urls, self._uv = urls, uv
        self._links: dict[str, tuple[str, str]] = {}
        self.wheels: list[LockedFile] = []
        self.git: dict[str, GitProject] = {}

    def pinned(self, texts: Iterable[str], origin: str) -> list[str]:
        """Pins each URL, and returns the requirements without them."""
        requirements = list(map(Requirement, texts))
        for requirement in requirements:
            if link := requirement.url:
                self._pin(canonicalize_name(requirement.name), link, origin)
                requirement.url = None
        return list(map(str, requirements))

    def with_pinned_requirements(self, provided: Provided, origin: str) -> Provided:
        """uv would otherwise download those URLs itself, and nothing would pin them."""
        return dataclasses.replace(provided, requires=self.pinned(provided.requires, origin))

    def _pin(self, name: str, link: str, origin: str) -> None:
        if (shown := without_credentials(link)) != link and not link.startswith("git+ssh://"):
            raise UserError(
                f"{origin}: {shown} holds credentials, which would end up in the lock.",
                "take them out of the URL, and put them into ~/.netrc.",
            )
        if name in self._links:
            if (first := self._links[name])[0] != link:
                raise UserError(
                    f"{first[1]} takes {name} from {first[0]}, and {origin} from {link}.",
                    "give both the same URL. `remove` takes out a requirement that is inherited.",
                )
            return
        self._links[name] = (link, origin)
        if link.startswith("git+"):
            project = git_project(name, link, origin, self._urls, self._uv)
            provided = self.with_pinned_requirements(project.provided, f"{origin}: {name}")
            self.git[name] = dataclasses.replace(project, provided=provided)
        elif link.startswith(("http://", "https://")) and filename_of(link).endswith(".whl"):
            self.wheels.append(self._urls.wheel(link, origin))
        else:
            raise UserError(
                f"{origin}: {name} @ {link} is neither a wheel's URL nor a git repository.",
                "require a wheel or a git repository in its place.",
            )

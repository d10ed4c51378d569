"""Pins the requirements that name their own source: a wheel's URL or a git repository."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from verlforge.config.removal import name_in
from verlforge.config.requirements import target
from verlforge.core.errors import UserError
from verlforge.core.lockfile import LockedFile
from verlforge.core.urls import filename_of, without_credentials
from verlforge.lock.git_projects import GitProject, git_project
from verlforge.lock.provided import Provided
from verlforge.lock.urls import UrlResolver
from verlforge.lock.uv import Uv


@dataclasses.dataclass(frozen=True)
class Needs:
    """What decides whether a package's requirement counts. All names are canonical."""

    extras: Mapping[str, set[str]]
    replaced: Collection[str]
    """The packages that are excluded or overridden."""
    without_requirements: Collection[str]


class DirectSources:
    def __init__(self, urls: UrlResolver, uv: Uv) -> None:
        self._urls, self._uv = urls, uv
        self._links: dict[str, tuple[str, str]] = {}
        self.wheels: list[LockedFile] = []
        self.git: dict[str, GitProject] = {}

    @property
    def default_index(self) -> str:
        return self._uv.context.settings.pypi_indexes[0]

    def pinned(self, text: str, origin: str, needs: Needs, extras: Iterable[str] = ()) -> str:
        """Pins the requirement's URL if it applies, and then returns it without the URL."""
        if "@" not in text or not (link := (requirement := Requirement(text)).url):
            return text
        if not target.applies(requirement.marker, self._uv.python, origin, sorted(extras)):
            # uv parses even a URL that it does not need, and knows no git:// protocol.
            return text.replace("git+git://", "git+https://")
        self._pin(canonicalize_name(requirement.name), link, origin, needs)
        requirement.url = None
        return str(requirement)

    def with_pinned_requirements(self, provided: Provided, origin: str, needs: Needs) -> Provided:
        """uv would otherwise download those URLs itself, and nothing would pin them."""
        extras = needs.extras.get(provided.name, ())
        requires = [
            text if name_in(text) in needs.replaced else self.pinned(text, origin, needs, extras)
            for text in provided.requires
            if provided.name not in needs.without_requirements
        ]
        return dataclasses.replace(provided, requires=requires)

    def _pin(self, name: str, link: str, origin: str, needs: Needs) -> None:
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
            provided = self.with_pinned_requirements(project.provided, f"{origin}: {name}", needs)
            self.git[name] = dataclasses.replace(project, provided=provided)
        elif link.startswith(("http://", "https://")) and filename_of(link).endswith(".whl"):
            self.wheels.append(self._urls.wheel(link, origin))
        else:
            raise UserError(
                f"{origin}: {name} @ {link} is neither a wheel's URL nor a git repository.",
                "require a wheel or a git repository in its place.",
            )

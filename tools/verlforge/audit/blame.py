"""Finds the package and the file that an error came from."""

from collections.abc import Sequence

from verlforge.audit.finding import some
from verlforge.audit.jobs import Outcome
from verlforge.audit.subject import Subject


def frames_in_packages(subject: Subject, outcome: Outcome) -> list[tuple[str, str]]:
    """Returns the distribution and the file of each frame that is in one, outermost first."""
    owners = ((subject.packages.of(frame), frame) for frame in outcome.frames)
    return [(owner.name, frame) for owner, frame in owners if owner and owner.kind == "python"]


def versions_fix(subject: Subject, outcome: Outcome, names: Sequence[str]) -> str:
    """Returns a fix that names `names` and the last distributions that the error passed through."""
    installed = subject.python.installed if subject.python else {}
    passed = [name for name, _ in frames_in_packages(subject, outcome)]
    handled = filter(installed.__contains__, map(subject.packages.name_of, outcome.handled))
    involved = list(dict.fromkeys([*names[:1], *reversed(passed), *handled, *names]))[:3]
    versions = some(f"{name} {installed[name].version}" for name in involved if name in installed)
    if outcome.missing == "pkg_resources":
        return f"install setuptools<82, which still has pkg_resources, or upgrade {versions}."
    if outcome.missing:
        return (
            f"install a package that has {outcome.missing}, or use releases other than {versions}."
        )
    if len(involved) > 1:
        return f"pin compatible releases in place of {versions}."
    return f"pin {versions or 'the code'} and its dependencies to compatible releases."

"""Turns the places where one package does not fit another into findings and warnings."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from verlforge.audit.finding import Finding
from verlforge.audit.python import Distribution
from verlforge.audit.references import Reference, guarded_uses
from verlforge.audit.subject import Subject
from verlforge.audit.usage import User
from verlforge.config.audit import Check


class Mismatch(NamedTuple):
    path: str
    reference: Reference
    provider: Distribution | None
    cause: str
    doubt: str = ""
    """Why a healthy image could have it too."""
    harmless: bool = False
    """It is then reported only to a waiver that asks for it, so that the waiver stays valid."""
    other_spelling: str = ""
    """A name that exists, and differs from the missing one only in case or underscores."""


def findings(
    subject: Subject, check: Check, user: User, mismatches: Iterable[Mismatch]
) -> Iterator[Finding]:
    """Reports each cause once. It is a warning only if all its places are doubtful."""
    by_cause: dict[str, list[Mismatch]] = defaultdict(list)
    for each in mismatches:
        by_cause[each.cause].append(each)
    for cause, places in by_cause.items():
        places.sort(key=lambda each: (each.path, each.reference.line))
        doubts = (each.doubt or _doubt(subject, user, each) for each in places)
        first, doubt = places[0], next(doubts)
        doubt = doubt if doubt and all(doubts) else ""
        if first.other_spelling and len(places) == 1 and _is_implied(subject, user):
            doubt = doubt or f"it looks like a slip for {first.other_spelling}, in one place only"
        more = f" and {len(places) - 1} more" * (len(places) > 1)
        other = first.provider.name if first.provider else "what it uses"
        fix = f"patch {user.name}, or pin it and {other} to compatible versions."
        if not user.distribution:
            fix = f"change the script, or pin {other} to the version that it was written for."
        if doubt:
            fix += f" It may do no harm, because {doubt}."
        where = f"line {first.reference.line}{more}"
        finding = Finding(check, user.name, first.path, f"{where}: {cause}", fix, bool(doubt))
        if not first.harmless or _is_waived(subject, finding):
            yield finding


def _is_waived(subject: Subject, finding: Finding) -> bool:
    waivers = subject.settings.waivers
    return any(finding.is_covered_by(waiver, text) for waiver in waivers for text in waiver.match)


def _doubt(subject: Subject, user: User, mismatch: Mismatch) -> str:
    """Large packages have corners that are broken as published, and that few people reach.

    Whoever names a package wants to know of those too, so fewer doubts apply to it.
    """
    if mismatch.reference.doubtful:
        return "the code around it seems to test for a version or a device"
    own, function = user.distribution, mismatch.reference.function_name
    is_implied = _is_implied(subject, user)
    is_private = function.startswith("_")
    if function and not function.endswith("__") and (is_private or is_implied):
        sources = (text for text in _sources(subject, user) if function in text)
        uses = [use for text in sources for use in guarded_uses(text, function)]
        if uses and all(uses):
            return f"{function} is called only under a condition"
        # A method may be called by a base class in another distribution.
        text = subject.image.files.text(mismatch.path)
        if is_private and not uses and f"\ndef {function}(" in text:
            return f"nothing calls {function}"
    if not (own and is_implied) or mismatch.path in user.commands:
        return ""
    *folders, filename = mismatch.path.removeprefix(f"{own.site}/").split("/")
    if len(folders) > 1 and mismatch.provider and not _requires(subject, own, mismatch.provider):
        return f"this part is optional: {own.name} does not require {mismatch.provider.name}"
    if len(folders) > 2:
        module = re.escape(folders[-1] if filename == "__init__.py" else filename[:-3])
        statement = re.compile(rf"(?m)^[ \t]*((from|import) .*\b{module}\b|{module},$)")
        if not any(map(statement.search, _sources(subject, user))):
            return f"no other file of {own.name} imports this one"
    return ""


def _is_implied(subject: Subject, user: User) -> bool:
    """Whether it is chosen only because nothing requires it."""
    return bool(user.distribution) and user.name not in subject.named


def _sources(subject: Subject, user: User) -> Iterator[str]:
    return map(subject.image.files.text, dict.fromkeys([*user.files, *user.commands]))


def _requires(subject: Subject, own: Distribution, other: Distribution) -> bool:
    found = [own]
    for distribution in found:
        found += [each for each in subject.required_by(distribution) if each not in found]
    return other in found

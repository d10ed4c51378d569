"""Checks that the functions and classes of other distributions accept the calls made to them."""

from collections.abc import Iterator

from verlforge.audit.finding import Result
from verlforge.audit.mismatches import Mismatch, findings
from verlforge.audit.scopes import Target
from verlforge.audit.subject import Subject
from verlforge.audit.usage import Answer, Usage, User, dotted, usage_of


def check_calls(subject: Subject) -> Iterator[Result]:
    usage = subject.once(usage_of)
    for user in usage.users:
        yield from findings(subject, "calls", user, _refused(usage, user))


def _refused(usage: Usage, user: User) -> Iterator[Mismatch]:
    for path, reference, answer in usage.problems(user, calls=True):
        # `names` reports a target that is missing or does not import.
        if "unknown" not in answer:
            continue
        # A call without `self` fits no version. transformers' templates have such calls.
        provider = usage.provider(dotted(reference.target))
        if provider and "self" not in answer["required"]:
            name = _name(reference.target)
            cause = f"{name} of {provider.name} {provider.version} {_objection(answer)}"
            doubt = ""
            if answer.get("is_error"):
                doubt = "the code is already on its way to raise an error"
            elif name.rpartition(".")[2] in user.patched:
                doubt = f"{user.name} may replace {name}"
            yield Mismatch(path, reference, provider, cause, doubt)


def _name(target: Target) -> str:
    return ".".join(part for part in dotted(target).split(".") if not part.startswith("("))


def _objection(answer: Answer) -> str:
    if unknown := answer["unknown"]:
        return f"does not accept the {_arguments('keyword argument', unknown)}"
    if surplus := answer["surplus"]:
        return f"gets {surplus} positional argument{'s' * (surplus > 1)} too many"
    if twice := answer["twice"]:
        return f"gets the {_arguments('argument', twice)} both by position and by keyword"
    return f"needs the {_arguments('argument', answer['required'])}, which the call leaves out"


def _arguments(kind: str, names: list[str]) -> str:
    return f"{kind}{'s' * (len(names) > 1)} {', '.join(names)}"

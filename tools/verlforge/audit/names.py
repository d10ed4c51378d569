"""Checks that the names which chosen packages use from other packages exist.

A name that an installed package lacks is a fault, unless that package has it only with some back
end or device.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from verlforge.audit.definitions import in_some_builds, under_conditions
from verlforge.audit.finding import Note, Result, some
from verlforge.audit.guards import OTHER_DEVICES
from verlforge.audit.mismatches import Mismatch, findings
from verlforge.audit.python import NEEDS_DRIVER
from verlforge.audit.references import Reference
from verlforge.audit.subject import Subject
from verlforge.audit.usage import Answer, Usage, User, usage_of

# A plug-in for the device adds these modules to torch, or fills them in.
_OF_A_DEVICE = re.compile(rf"torch\.(backends\.)?({OTHER_DEVICES})\b")
_Names = Callable[[str], set[str]]


def check_names(subject: Subject) -> Iterator[Result]:
    if not (python := subject.python):
        return
    for name in subject.named - python.installed.keys() - {"verl"}:
        yield Note("names", name, "its imports, because no such distribution is installed")
    usage, files = subject.once(usage_of), subject.image.files
    conditional = functools.cache(lambda path: under_conditions(files.text(path)))
    by_build = functools.cache(lambda path: in_some_builds(path, files, python))
    for user in usage.users:
        judged = list(_judge(usage, user, conditional, by_build))
        yield from (each for each in judged if isinstance(each, Note))
        yield from findings(subject, "names", user, [e for e in judged if isinstance(e, Mismatch)])


def _judge(
    usage: Usage, user: User, conditional: _Names, by_build: _Names
) -> Iterator[Note | Mismatch]:
    unloadable: dict[bool, set[str]] = defaultdict(set)
    for path, reference, answer in usage.problems(user, calls=False):
        if not (missing := _missing_name(user, reference, answer)):
            if "reached" in answer:
                unloadable[bool(NEEDS_DRIVER.search(answer["causes"]))].add(answer["reached"])
            continue
        name, member, file = ".".join(missing), missing[1], answer.get("file", "")
        varies = member in by_build(file)
        # torch's builds differ by design, and `one-stack` checks that this is the right one.
        of_torch = bool(_OF_A_DEVICE.match(name)) or (varies and name.startswith("torch."))
        if of_torch or member in conditional(file):
            yield Note("names", "", f"{name}, which exists only with some back end", optional=True)
        if member not in conditional(file):
            provider = usage.provider(name)
            other = f"{provider.name} {provider.version}" if provider else missing[0]
            doubt = f"{missing[0]} has that name in some builds" * (varies or of_torch)
            cause = f"{name} does not exist in {other}"
            yield Mismatch(
                path, reference, provider, cause, doubt, of_torch, answer.get("like", "")
            )
    if user.absent:
        yield Note("names", user.name, f"back ends that need {some(user.absent)}", optional=True)
    for needs_driver, modules in unloadable.items():
        why = "need a GPU or its driver" if needs_driver else "do not import here"
        yield Note("names", user.name, f"its uses of {some(modules)}, which {why}")


def _missing_name(user: User, reference: Reference, answer: Answer) -> tuple[str, str] | None:
    if "lacks" not in answer:
        missing = answer["missing"] or ""
        is_that_module = "." in missing and f"{reference.target[0]}.".startswith(f"{missing}.")
        return missing.rpartition(".")[::2] if is_that_module and reference.is_import else None
    member = answer["lacks"]
    # Private members differ between builds of one release, and a back end may add one: torch.npu.
    added_by_back_end = f"{answer['owner']}_{member}" in user.absent
    excused = member in user.assigned or member.startswith("_") or added_by_back_end
    return None if excused and not reference.is_import else (answer["owner"], member)

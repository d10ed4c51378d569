"""Runs the checks, applies the waivers, and formats the result."""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from verlforge.audit.budget import check_budget
from verlforge.audit.calls import check_calls
from verlforge.audit.commands import check_commands
from verlforge.audit.finding import Finding, Note, Result
from verlforge.audit.gpu_code import check_gpu_code
from verlforge.audit.image import Image
from verlforge.audit.import_order import check_import_order
from verlforge.audit.imports import check_imports
from verlforge.audit.interpreter import check_interpreter
from verlforge.audit.leaks import check_leaks
from verlforge.audit.libraries import check_libraries
from verlforge.audit.linking import check_linking
from verlforge.audit.names import check_names
from verlforge.audit.one_stack import check_one_stack, torch_vendor
from verlforge.audit.packages import Packages
from verlforge.audit.python import Python
from verlforge.audit.schedule import Progress, run_checks
from verlforge.audit.smoke import check_smoke
from verlforge.audit.subject import Subject
from verlforge.audit.tools import check_tools
from verlforge.config.architectures import vendor_of
from verlforge.config.audit import AuditSettings, Check, Waiver

FORMAT = 1
CHECKS: Mapping[Check, Callable[[Subject], Iterator[Result]]] = {
    "python": check_interpreter,
    "linking": check_linking,
    "libraries": check_libraries,
    "tools": check_tools,
    "gpu-code": check_gpu_code,
    "one-stack": check_one_stack,
    "imports": check_imports,
    "import-order": check_import_order,
    "commands": check_commands,
    "smoke": check_smoke,
    "names": check_names,
    "calls": check_calls,
    "budget": check_budget,
    "leaks": check_leaks,
}


@dataclass(frozen=True)
class Report:
    findings: Sequence[Finding]
    waived: Sequence[tuple[Finding, Waiver]]
    notes: Sequence[Note]
    warnings: Sequence[Finding]
    seconds: Mapping[Check, float] = dataclasses.field(default_factory=dict, compare=False)
    """How long each check that was asked for took."""

    def to_json(self) -> dict[str, Any]:
        def noted(optional: bool) -> list[dict[str, str]]:
            chosen = (note for note in self.notes if note.optional == optional)
            return [{"check": n.check, "package": n.package, "what": n.text} for n in chosen]

        return {
            "format": FORMAT,
            "findings": list(map(_to_json, self.findings)),
            "warnings": list(map(_to_json, self.warnings)),
            "waived": [{**_to_json(f), "reason": w.reason} for f, w in self.waived],
            "not_checked": noted(False),
            "optional": noted(True),
        }

    def lines(self) -> Iterator[str]:
        for optional, title in ((True, "Optional and absent"), (False, "Not checked")):
            if notes := [note for note in self.notes if note.optional == optional]:
                yield f"{title}:"
                yield from (f"  {f'{n.package}: ' * bool(n.package)}{n.text}" for n in notes)
        for waiver in dict.fromkeys(waiver for _, waiver in self.waived):
            yield f"Waived: {waiver.reason}"
            yield from (
                f"  {f.package}: {f.file}: {f.cause}" for f, w in self.waived if w == waiver
            )
        for title, findings in (("Warning: ", self.warnings), ("", self.findings)):
            yield from (f"\n{title}{finding.text}" for finding in findings)
        warnings = f" Warnings: {len(self.warnings)}." * bool(self.warnings)
        yield f"\nFindings: {len(self.findings)}. Waived: {len(self.waived)}.{warnings}"


def _to_json(finding: Finding) -> dict[str, str]:
    return {key: value for key, value in dataclasses.asdict(finding).items() if key != "doubtful"}


def subject_of(
    image: Image,
    settings: AuditSettings,
    vendor: str = "",
    architectures: Sequence[str] = (),
    program: str = "",
    host_paths: Sequence[str] = (),
) -> Subject:
    """Missing arguments come from the image's labels. Without a label, torch gives the vendor."""
    python, labels = Python.of(image, program), image.settings.get("Labels") or {}
    vendor = vendor or next(filter(None, map(vendor_of, architectures)), "")
    vendor = vendor or labels.get("verlforge.vendor") or torch_vendor(image.files, python)
    labelled = labels.get("verlforge.architectures", "").split(",")
    architectures = architectures or [name for name in labelled if vendor_of(name) == vendor]
    packages = Packages(image.files, python)
    return Subject(image, python, packages, vendor, architectures, settings, host_paths)


def audit(
    subject: Subject, only: Collection[Check] = (), progress: Progress = lambda _: None
) -> Report:
    """Runs the checks in `only`, or else all that the settings do not skip."""
    modes = subject.settings.checks
    only = only or [name for name in CHECKS if modes.get(name) != "skip"]
    # Only the loader can tell that an extension was built against another torch.
    needed = {*only, *["linking"] * ("one-stack" in only)}
    outcomes = run_checks({n: CHECKS[n] for n in CHECKS if n in needed}, subject, progress)
    results = {r for outcome in outcomes.values() for r in outcome.results if r.check in only}
    patterns = [(w, text) for w in subject.settings.waivers if w.check in only for text in w.match]
    findings, warnings, waived, used = [], [], [], set()
    for finding in sorted(result for result in results if isinstance(result, Finding)):
        used.update(covering := [pair for pair in patterns if finding.is_covered_by(*pair)])
        if covering:
            waived.append((finding, covering[0][0]))
        elif finding.doubtful or modes.get(finding.check) == "warn":
            warnings.append(finding)
        else:
            findings.append(finding)
    for waiver, text in (pair for pair in patterns if pair not in used and not pair[0].optional):
        cause = f"the waiver of '{text}' matches nothing"
        fix = "remove that pattern from `audit.waivers`, or mark its waiver `optional: true`."
        findings.append(Finding(waiver.check, waiver.package, "waivers", cause, fix))
    notes = sorted(result for result in results if isinstance(result, Note))
    notes += [
        Note(name, "", f"{name}, which was not asked for") for name in CHECKS if name not in only
    ]
    seconds = {name: outcome.seconds for name, outcome in outcomes.items() if name in only}
    return Report(findings, waived, notes, warnings, seconds)

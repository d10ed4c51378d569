"""Writes a report as JUnit XML, with a suite for each check and a case for each finding."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from verlforge.audit.finding import Finding
from verlforge.audit.report import CHECKS, Report
from verlforge.config.audit import Check

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit(report: Report, image: str) -> bytes:
    """A finding fails, a warning passes, and a waived finding is skipped."""
    top = Element("testsuites", name=_text(f"audit of {image}"))
    for check in CHECKS:
        _fill(_add(top, "testsuite", name=check), report, check)
    for group in [top, *top]:
        counted = {"tests": "testcase", "failures": "failure", "skipped": "skipped"}
        group.attrib |= {key: str(len(list(group.iter(tag)))) for key, tag in counted.items()}
        group.set("errors", "0")
    ElementTree.indent(top)
    return bytes(ElementTree.tostring(top, "utf-8", xml_declaration=True)) + b"\n"


def _fill(suite: Element, report: Report, check: Check) -> None:
    def case(name: str) -> Element:
        return _add(suite, "testcase", classname=f"audit.{check}", name=name)

    def case_of(finding: Finding) -> Element:
        return case(f"{finding.package}: {finding.file}: {finding.cause}")

    if check not in report.seconds:
        _add(case(check), "skipped", message="This check was not asked for.")
        return
    suite.set("time", seconds := f"{report.seconds[check]:.3f}")
    for finding in (each for each in report.findings if each.check == check):
        _add(case_of(finding), "failure", finding.text, message=finding.cause, type=check)
    if not len(suite):
        case(check).set("time", seconds)
    for finding in (each for each in report.warnings if each.check == check):
        _add(case_of(finding), "system-out", f"Warning: {finding.text}")
    for finding, waiver in (pair for pair in report.waived if pair[0].check == check):
        _add(case_of(finding), "skipped", finding.text, message=f"Waived: {waiver.reason}")
    notes = [
        f"{'Optional and absent' if note.optional else 'Not checked'}: "
        f"{f'{note.package}: ' * bool(note.package)}{note.text}"
        for note in report.notes
        if note.check == check
    ]
    if notes:
        _add(suite, "system-out", "\n".join(notes))


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    child = ElementTree.SubElement(parent, tag, {k: _text(v) for k, v in attributes.items()})
    child.text = _text(text)
    return child


def _text(text: str) -> str:
    """Writes the characters that XML cannot hold in any form as Python's escapes."""
    return _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], text)

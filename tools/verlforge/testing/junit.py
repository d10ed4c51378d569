"""Adds verlforge's verdict and facts to pytest's JUnit XML, and reads them back."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

_PROPERTY = "verlforge"


def write_report(
    source: Path | None, target: Path, facts: Mapping[str, Any], faults: Sequence[str]
) -> None:
    """Each fault becomes a failed case, so that tools which read the XML also see the failure."""
    empty = '<testsuites><testsuite tests="0" failures="0" errors="0"/></testsuites>'
    report = ElementTree.fromstring(source.read_bytes() if source else empty)
    suite = report[0]
    suite.set("name", facts["file"])
    properties = ElementTree.Element("properties")
    value = json.dumps({**facts, "faults": list(faults)})
    ElementTree.SubElement(properties, "property", name=_PROPERTY, value=value)
    suite.insert(0, properties)
    for number, fault in enumerate(faults, 1):
        case = ElementTree.SubElement(
            suite, "testcase", classname=_PROPERTY, name=f"verdict {number}"
        )
        ElementTree.SubElement(case, "failure", message=fault)
    for counter in ("tests", "failures"):
        suite.set(counter, str(int(suite.get(counter, "0")) + len(faults)))
    target.write_bytes(ElementTree.tostring(report, "utf-8", xml_declaration=True))


def read_facts(report: Path) -> dict[str, Any] | None:
    """Returns None for a report that Bazel wrote itself, as it does after a timeout."""
    found = ElementTree.parse(report).find(f".//property[@name='{_PROPERTY}']")
    return None if found is None else dict(json.loads(found.attrib["value"]))

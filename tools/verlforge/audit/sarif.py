"""Writes a report as SARIF 2.1.0, with the fields that GitHub's code scanning requires."""

import hashlib
import json
import posixpath
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from verlforge.audit.finding import Finding
from verlforge.audit.report import Report
from verlforge.config.audit import Check

TITLES: Mapping[Check, str] = {
    "python": "The image's Python is broken",
    "linking": "A Python extension cannot be loaded",
    "libraries": "A library that is opened by name is missing",
    "tools": "A tool that is needed at run time is missing",
    "gpu-code": "There is no code for a declared GPU",
    "one-stack": "Installed packages do not fit together",
    "imports": "A package cannot be imported",
    "import-order": "Packages work only if they are imported in a certain order",
    "commands": "A command does not start",
    "smoke": "A first real call fails",
    "names": "A package uses a name that does not exist",
    "calls": "A call does not match the signature of its target",
    "budget": "The image is too large or has too many layers",
    "leaks": "The image holds a credential or a path of the build machine",
}
_HELP = "Each result says how to fix it. To accept one, add a waiver under `audit.waivers`."


def sarif(report: Report, image: str) -> bytes:
    """A finding is an error, a warning is a warning, and a waived finding is a suppressed note."""
    results = [_result(finding, "error") for finding in report.findings]
    results += [_result(finding, "warning") for finding in report.warnings]
    for finding, waiver in report.waived:
        suppression = {"kind": "external", "justification": _text(waiver.reason)}
        result = _result(finding, "note", f"\nWaived: {waiver.reason}")
        results.append({**result, "suppressions": [suppression]})
    run = {
        "tool": {"driver": {"name": "verlforge", "rules": list(map(_rule, TITLES))}},
        "results": results,
        "properties": {"image": _text(image)},
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    document = {"$schema": schema, "version": "2.1.0", "runs": [run]}
    return json.dumps(document, indent=1).encode() + b"\n"


def _rule(check: Check) -> dict[str, Any]:
    return {
        "id": check,
        "shortDescription": {"text": TITLES[check]},
        "fullDescription": {"text": f"{TITLES[check]}. The audit's `{check}` check found this."},
        "help": {"text": _HELP},
    }


def _result(finding: Finding, level: str, more: str = "") -> dict[str, Any]:
    # GitHub refuses a result with no location, and one whose URI is not a path.
    path = posixpath.normpath("/" + _text(finding.file).lstrip("/"))
    region = {"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 1}
    location = {"artifactLocation": {"uri": "image" + quote(path)}, "region": region}
    identity = json.dumps([finding.check, finding.package, finding.file, finding.cause])
    # In a message, single braces would mark a placeholder.
    message = _text(finding.text + more).replace("{", "{{").replace("}", "}}")
    return {
        "ruleId": finding.check,
        "level": level,
        "message": {"text": message},
        "locations": [{"physicalLocation": location}],
        "partialFingerprints": {
            "primaryLocationLineHash": hashlib.sha256(identity.encode()).hexdigest()
        },
    }


def _text(text: str) -> str:
    """A file name that is not UTF-8 has lone surrogates, which strict readers of JSON refuse."""
    return text.encode(errors="backslashreplace").decode()

"""The report as JUnit XML and as SARIF."""

import json
import re
from xml.etree import ElementTree

from hypothesis import example, given
from hypothesis import strategies as st

from verlforge.audit.finding import Finding, Note
from verlforge.audit.junit import junit
from verlforge.audit.report import CHECKS, Report
from verlforge.audit.sarif import sarif
from verlforge.config.audit import Waiver

WAIVER = Waiver(check="leaks", package="*", match="x", reason="Revoked.")
REPORT = Report(
    [Finding("imports", "a", "/a.py", "it fails", "pin a.")],
    [(Finding("leaks", "(the image)", "the variable X", "it holds one", "revoke it."), WAIVER)],
    [Note("linking", "torch", "the driver")],
    [Finding("names", "b", "/b c:d.py", "{0} may be absent", "pin b.", doubtful=True)],
    {"linking": 1.5, "imports": 2.0, "names": 3.0, "leaks": 4.0},
)


def test_in_junit_only_a_finding_fails():
    top = ElementTree.fromstring(junit(REPORT, "a:1"))
    cases = {
        suite.get("name"): [[c.tag for c in case] for case in suite.iter("testcase")]
        for suite in top
    }
    assert cases == dict.fromkeys(CHECKS, [["skipped"]]) | {  # noqa: RUF024
        "linking": [[]],
        "imports": [["failure"]],
        "names": [[], ["system-out"]],
        "leaks": [[], ["skipped"]],
    }
    counts = [int(top.get(key)) for key in ("tests", "failures", "skipped")]
    assert counts == [len(CHECKS) + 2, 1, len(CHECKS) - 3]
    assert top.find(".//failure").text == "[imports] a: /a.py\n  it fails\n  Fix: pin a."
    linking = top.find("*[@name='linking']")
    assert linking.get("time") == "1.500"
    assert linking.findtext("system-out") == "Not checked: torch: the driver"


def location(result):
    return result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]


def test_in_sarif_each_kind_has_its_level():
    [run] = json.loads(sarif(REPORT, "a:1"))["runs"]
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == list(CHECKS)
    assert [
        (r["ruleId"], r["level"], location(r), r.get("suppressions")) for r in run["results"]
    ] == [
        ("imports", "error", "image/a.py", None),
        ("names", "warning", "image/b%20c%3Ad.py", None),
        (
            "leaks",
            "note",
            "image/the%20variable%20X",
            [{"kind": "external", "justification": "Revoked."}],
        ),
    ]
    assert "{{0}} may be absent" in run["results"][1]["message"]["text"]
    assert len({r["partialFingerprints"]["primaryLocationLineHash"] for r in run["results"]}) == 3


@given(st.text(st.characters(exclude_categories=())))
@example('\0\x1b[31m]]><&"\udcff\uffff\r')
@example("//../../etc")
def test_any_text_from_the_image_gives_valid_files(text):
    finding = Finding("leaks", text, text, text, text)
    notes = [Note("leaks", text, text)]
    report = Report([finding], [(finding, WAIVER)], notes, [finding], {"leaks": 0})
    assert ElementTree.fromstring(junit(report, text)).get("failures") == "1"
    document = json.loads(sarif(report, text))
    json.dumps(document, ensure_ascii=False).encode()  # It raises for a lone surrogate.
    for result in document["runs"][0]["results"]:
        assert re.fullmatch(r"image/[\w%./~-]*", location(result), re.ASCII)
        assert ".." not in location(result).split("/")

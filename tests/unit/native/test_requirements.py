import json

import pytest

from verlforge.core.errors import UserError
from verlforge.native.preflight.requirements import check_requirements
from verlforge.plan.preflight_specs import LockedVersions, RequirementsCheckSpec

VERSIONS = {"flydsl": "0.1.7", "torch": "2.9.1.dev2+rocm7", "assumed": "1", "overridden": "1"}
LOCKED = LockedVersions("3.12", VERSIONS, ["overridden"], ["flydsl", "torch", "overridden"])


@pytest.fixture
def check(tmp_path, capsys):
    def warnings(*requirements):
        (file := tmp_path / "requirements.json").write_text(json.dumps(requirements))
        check_requirements(RequirementsCheckSpec("package.yaml", file, LOCKED, tmp_path / "out"))
        assert (tmp_path / "out").read_bytes() == b""
        return capsys.readouterr().err

    return warnings


@pytest.mark.parametrize(
    "text",
    [
        "FlyDSL>=0.1",
        "torch>=2.1",
        "overridden==2",
        'flydsl==9; extra == "test"',
        'flydsl==9; python_version < "3.12"',
        "flydsl>=1.*",
    ],
)
def test_a_requirement_that_is_met_or_does_not_count_passes(check, text):
    assert check(text) == ""


def test_every_contradiction_is_reported(check):
    with pytest.raises(UserError, match=r"(?s)2 failures.*==0.1.6, but .* has 0.1.7.*torch<2,"):
        check("flydsl==0.1.6", 'torch<2; extra != "test"')


@pytest.mark.parametrize(("text", "found"), [("absent", "lacks it"), ("assumed==2", "has 1")])
def test_what_may_be_meant_is_only_a_warning(check, text, found):
    problem = f"package.yaml: the source requires {text}, but the image's lock {found}."
    assert check(text).startswith(f"warning: {problem}")

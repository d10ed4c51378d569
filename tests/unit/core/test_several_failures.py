import pytest

from verlforge.core.errors import UserError
from verlforge.core.failures import Failures


def fail(*problems):
    failures = Failures()
    for problem in problems:
        failures.add(UserError(problem, f"mend {problem}."))
    failures.raise_all()


def test_one_failure_reads_as_it_would_alone():
    with pytest.raises(UserError, match=r"^a\nFix: mend a\.$"):
        fail("a", "a")


def test_nested_failures_make_one_list():
    failures = Failures()
    assert failures.attempt(abs, -1) == 1 and not failures
    assert failures.attempt(fail, "a", "b") is None
    failures.attempt(fail, "c")
    with pytest.raises(UserError, match=r"(?s)^there are 3 .*\(2\) b\nFix: mend b.*\(3\) c"):
        failures.raise_all()


def test_a_bug_is_not_collected():
    with pytest.raises(ZeroDivisionError):
        Failures().attempt(divmod, 1, 0)

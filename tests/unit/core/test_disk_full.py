import pytest

from verlforge.core.disk_full import full_disk_explained
from verlforge.core.errors import UserError


@pytest.mark.parametrize(
    ("problem", "fix"),
    [
        ("apt failed:\n    E: Write error - write (28: No space left on device)", "--free"),
        ("crane failed: write /a: no space left on device", "--free"),
        ("git failed: fatal: write error: Disk quota exceeded", "quota"),
        ("apt failed: 404 Not Found", "correct the suites"),
    ],
)
def test_a_full_disk_gets_its_own_fix_and_the_problem_stays(problem, fix):
    with pytest.raises(UserError) as caught, full_disk_explained():
        raise UserError(problem, "correct the suites.")
    assert caught.value.problem == problem and fix in caught.value.fix

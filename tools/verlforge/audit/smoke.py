from collections.abc import Iterator

from verlforge.audit.finding import Result
from verlforge.audit.subject import Subject


def check_smoke(subject: Subject) -> Iterator[Result]:
    yield from ()

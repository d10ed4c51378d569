"""Collects the failures of independent steps, so that one run reports them all."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from verlforge.core.errors import UserError, explained


class SeveralError(UserError):
    def __init__(self, errors: Sequence[UserError]) -> None:
        listed = "".join(f"\n\n({number}) {error}" for number, error in enumerate(errors, 1))
        super().__init__(
            f"there are {len(errors)} failures.{listed}\n",
            "correct each of them, and run the command again.",
        )
        self.errors = errors


class Failures:
    def __init__(self) -> None:
        self._errors: dict[str, UserError] = {}

    def __bool__(self) -> bool:
        return bool(self._errors)

    def add(self, error: UserError) -> None:
        for each in error.errors if isinstance(error, SeveralError) else [error]:
            self._errors.setdefault(str(each), each)

    @contextlib.contextmanager
    def noted(self) -> Iterator[None]:
        """A UserError ends only the block."""
        try:
            with explained():
                yield
        except UserError as error:
            self.add(error)

    def attempt[**P, T](self, step: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | None:
        """Returns the step's result, or None if it failed."""
        with self.noted():
            return step(*args, **kwargs)
        return None

    def raise_all(self) -> None:
        if errors := list(self._errors.values()):
            raise errors[0] if len(errors) == 1 else SeveralError(errors)

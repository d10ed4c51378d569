"""Finds the chains of requirements that lead from a stack's lines to one package."""

from collections.abc import Callable, Hashable, Iterable, Iterator


def chains[T: Hashable](
    target: T, requirers: Callable[[T], Iterable[T]], is_asked_for: Callable[[T], bool]
) -> list[list[T]]:
    """Each chain starts at `target` and ends at a package that is asked for.

    There is one through each direct requirer, and one to each such end. Short ones come first.
    """
    ends = (path for path in _paths([target], requirers) if is_asked_for(path[-1]))
    found = list(ends)
    through = {path[1] for path in found if len(path) > 1}
    for requirer in requirers(target):
        if requirer not in through:
            paths = _paths([target, requirer], requirers)
            found += [next((path for path in paths if is_asked_for(path[-1])), [])]
    return sorted(filter(None, found), key=len)


def _paths[T: Hashable](start: list[T], requirers: Callable[[T], Iterable[T]]) -> Iterator[list[T]]:
    """Yields a shortest continuation of `start` to each package that it leads to."""
    queue, seen = [start], set(start)
    for path in queue:
        yield path
        for requirer in requirers(path[-1]):
            if requirer not in seen:
                seen.add(requirer)
                queue.append([*path, requirer])

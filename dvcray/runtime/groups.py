"""Items taken several at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def in_groups(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while group := list(islice(remaining, size)):
        yield group


def within_budget(sizes: Sequence[int], budget: int) -> Iterator[slice]:
    """Runs of items whose sizes fit a budget together. An item over the budget goes alone."""
    start = total = 0
    for place, size in enumerate(sizes):
        if total + size > budget and place > start:
            yield slice(start, place)
            start, total = place, 0
        total += size
    if sizes:
        yield slice(start, len(sizes))

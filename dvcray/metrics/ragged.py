"""Rows of unequal length, laid end to end in one array so that NumPy works on all at once."""

from typing import TypeVar

import numpy as np
import numpy.typing as npt

Ints = npt.NDArray[np.int64]
_Number = TypeVar("_Number", bound=np.integer)


def offsets_of(lengths: Ints) -> Ints:
    """Gives where each row starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets


def spread(starts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """For every place within these stretches: which stretch it is in, and the place."""
    owners = np.arange(len(lengths)).repeat(lengths)
    shifts = starts + lengths - lengths.cumsum()
    return owners, np.arange(len(owners)) + shifts.repeat(lengths)


def gather_rows(offsets: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """For every element of the chosen rows: which choice it is in, and its place."""
    starts = offsets[rows]
    return spread(starts, offsets[rows + 1] - starts)


def look_up(sorted_keys: npt.NDArray[np.integer], wanted: npt.NDArray[np.integer]) -> Ints:
    """Finds the index of each wanted key, or -1 if it is absent."""
    if not len(sorted_keys):
        return np.full(len(wanted), -1)
    places = np.minimum(sorted_keys.searchsorted(wanted), len(sorted_keys) - 1)
    return np.where(sorted_keys[places] == wanted, places, -1)


def stable_order(values: Ints) -> Ints:
    """A stable argsort. Sorting the values with their places attached is several times as fast."""
    num_bits = len(values).bit_length()
    if int(np.abs(values).max(initial=0)).bit_length() + num_bits > 63:
        return values.argsort(kind="stable")
    return np.sort(values << num_bits | np.arange(len(values))) & ((1 << num_bits) - 1)


def distinct(values: npt.NDArray[_Number]) -> npt.NDArray[_Number]:
    """Sorts in place, in a fraction of the time and memory that np.unique's hash table takes."""
    values.sort()
    is_new = np.ones(len(values), np.bool_)
    is_new[1:] = values[1:] != values[:-1]
    return values[is_new]

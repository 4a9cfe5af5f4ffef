"""Divides a video into moments, by Ward's agglomerative clustering of neighbouring rows.

The cost of a cut is that of the change points of `pretrained`. Merging greedily, many pairs at a
time, retrieves as well and indexes an archive tens of times as fast.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from dvcray.events import Floats
from dvcray.features.record import Stream, l2_normalised

_MIN_SECONDS, _MAX_SECONDS = 2.0, 30.0
_PENALTY_SECONDS = 3.0
_VARIANCE_SECONDS = 120.0
# Below this, features differ only by noise or lighting.
_MIN_VARIANCE = 1e-3


@dataclass(frozen=True)
class Moments:
    spans: Floats
    """(moments, 2) starts and ends, in seconds."""
    vectors: npt.NDArray[np.float16]
    """(moments, width) each one's L2-normalised mean feature."""
    terms: Sequence[npt.NDArray[np.uint32]] = ()
    """The hashed words of each, if they are text."""


def moments_of(stream: Stream, duration_seconds: float) -> Moments:
    """The moments cover the whole video, in order. A stream with no rows has none."""
    if not len(stream.features):
        return Moments(np.empty((0, 2)), stream.features)
    times = stream.times_seconds.astype(np.float64)
    edges = np.r_[0.0, ((times[1:] + times[:-1]) / 2).clip(0, duration_seconds), duration_seconds]
    sums = stream.unit_rows()
    # Even in noise, a cut explains about one row's worth.
    seconds = max(_PENALTY_SECONDS, 1.5 * duration_seconds / len(sums))
    penalties = seconds * _local_variances(sums, duration_seconds)
    sums *= _lengths(edges)[:, None].astype(np.float32)
    while len(firsts := _pairs_to_merge(sums, _lengths(edges), penalties[1:])):
        sums[firsts] += sums[firsts + 1]
        sums = np.delete(sums, firsts + 1, 0)
        edges, penalties = np.delete(edges, firsts + 1), np.delete(penalties, firsts + 1)
    return Moments(np.c_[edges[:-1], edges[1:]].round(3), l2_normalised(sums).astype(np.float16))


def _lengths(edges: Floats) -> Floats:
    return np.diff(edges).clip(1e-3)


def _local_variances(rows: npt.NDArray[np.float32], duration_seconds: float) -> Floats:
    """(rows,) the variance of each row's stretch of the video, given L2-normalised rows."""
    count = min(max(round(duration_seconds / _VARIANCE_SECONDS), 1), len(rows))
    stretches = np.array_split(rows, count)
    variances = [max(1 - np.square(each.mean(0)).sum(), _MIN_VARIANCE) for each in stretches]
    return np.repeat(np.array(variances, np.float64), [*map(len, stretches)])


def _pairs_to_merge(
    sums: npt.NDArray[np.float32], lengths: Floats, penalties: Floats
) -> npt.NDArray[np.intp]:
    """Finds the first of each pair that may merge, and costs less than the pairs beside it."""
    squares = np.einsum("ij,ij->i", sums, sums) / lengths**2
    products, joined = lengths[1:] * lengths[:-1], lengths[1:] + lengths[:-1]
    distances = (
        squares[1:] + squares[:-1] - 2 * np.einsum("ij,ij->i", sums[1:], sums[:-1]) / products
    )
    costs = distances.clip(1e-6) * products / joined
    is_short = np.minimum(lengths[1:], lengths[:-1]) < _MIN_SECONDS - 1e-3
    costs[~is_short & ((costs >= penalties) | (joined > _MAX_SECONDS))] = np.inf
    # Breaks ties, or a still picture would take a round for each pair.
    costs[::2] *= 1.02
    beside = np.r_[np.inf, costs, np.inf]
    return np.flatnonzero((costs < beside[:-2]) & (costs <= beside[2:]))

"""Bootstrap intervals: how far scores would move on another sample of as many videos."""

from collections.abc import Sequence

import numpy as np

from dvcray.errors import InputError
from dvcray.metrics.ragged import Floats
from dvcray.metrics.results import Difference, Interval
from dvcray.metrics.statistics import Totals, require_scores

MIN_RESAMPLES, MAX_RESAMPLES = 100, 100_000
_PERCENTILES = (2.5, 97.5)


def check_resampling(num_resamples: int, seed: int) -> None:
    if not MIN_RESAMPLES <= num_resamples <= MAX_RESAMPLES:
        raise InputError(
            f"resamples must be from {MIN_RESAMPLES} to {MAX_RESAMPLES:,}, not {num_resamples:,}"
        )
    if seed < 0:
        raise InputError(f"the seed must be 0 or more, not {seed}")


def bootstrap(table: Floats, num_resamples: int, seed: int) -> dict[str, Interval]:
    """Gives each score's bootstrap interval, from a (videos, values) table of statistics."""
    names = _names_in(table)
    samples = _resampled_scores(table, names, num_resamples, seed)
    bounds = np.percentile(samples, _PERCENTILES, axis=0)
    return {name: Interval(*pair) for name, pair in zip(names, bounds.T.tolist(), strict=True)}


def paired_bootstrap(a: Floats, b: Floats, num_resamples: int, seed: int) -> dict[str, Difference]:
    """B minus A, from two tables with the same videos in the same order."""
    names = _names_in(a + b)
    differences = _differences(a, b, names, np.eye(len(names)), num_resamples, seed)
    return dict(zip(names, differences, strict=True))


def paired_bootstrap_of_sum(
    a: Floats, b: Floats, names: Sequence[str], num_resamples: int, seed: int
) -> Difference:
    known = _names_in(a + b)
    require_scores(known, names)
    weights = np.array([[names.count(name)] for name in known], dtype=np.float64)
    return _differences(a, b, known, weights, num_resamples, seed)[0]


def _names_in(table: Floats) -> list[str]:
    """The scores that the whole table has, and so every sample of it."""
    return list(Totals(table.sum(axis=0)).scores())


def _differences(
    a: Floats, b: Floats, names: Sequence[str], weights: Floats, num_resamples: int, seed: int
) -> list[Difference]:
    """Gives a paired bootstrap difference for each column of the (scores, sums) weights."""
    # One seed draws the same videos for both, which cancels how hard each video is.
    of_a, of_b = (_resampled_scores(table, names, num_resamples, seed) for table in (a, b))
    samples = (of_b - of_a) @ weights
    observed = np.subtract(_scores(b.sum(axis=0), names), _scores(a.sum(axis=0), names)) @ weights
    low, high = np.percentile(samples, _PERCENTILES, axis=0)
    rarer_side = np.minimum((samples <= 0).sum(axis=0), (samples >= 0).sum(axis=0))
    p_values = np.minimum(1.0, 2 * (rarer_side + 1) / (num_resamples + 1))
    rows = np.column_stack((observed, low, high, p_values)).tolist()
    return [Difference(*row) for row in rows]


def _resampled_scores(table: Floats, names: Sequence[str], num_resamples: int, seed: int) -> Floats:
    """(resamples, names)"""
    check_resampling(num_resamples, seed)
    random, num_videos = np.random.default_rng(seed), len(table)
    draws = (random.integers(num_videos, size=num_videos) for _ in range(num_resamples))
    totals = (np.bincount(draw, minlength=num_videos) @ table for draw in draws)
    return np.array([_scores(each, names) for each in totals])


def _scores(totals: Floats, names: Sequence[str]) -> list[float]:
    scores = Totals(totals).scores()
    return [scores[name] for name in names]

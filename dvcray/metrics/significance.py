"""Bootstrap intervals: how far scores would move on another sample of as many videos."""

from collections.abc import Sequence

import numpy as np

from dvcray.errors import InputError
from dvcray.metrics.ragged import Floats
from dvcray.metrics.results import Difference, Interval
from dvcray.metrics.statistics import SCORE_NAMES, Totals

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
    """Each score's interval, from a (videos, values) table of statistics."""
    bounds = np.percentile(_resampled_scores(table, num_resamples, seed), _PERCENTILES, axis=0)
    return {
        name: Interval(*pair) for name, pair in zip(SCORE_NAMES, bounds.T.tolist(), strict=True)
    }


def paired_bootstrap(a: Floats, b: Floats, num_resamples: int, seed: int) -> dict[str, Difference]:
    """B minus A, from two tables with the same videos in the same order."""
    differences = _differences(a, b, np.eye(len(SCORE_NAMES)), num_resamples, seed)
    return dict(zip(SCORE_NAMES, differences, strict=True))


def paired_bootstrap_of_sum(
    a: Floats, b: Floats, names: Sequence[str], num_resamples: int, seed: int
) -> Difference:
    weights = np.array([[names.count(name)] for name in SCORE_NAMES], dtype=np.float64)
    return _differences(a, b, weights, num_resamples, seed)[0]


def _differences(
    a: Floats, b: Floats, weights: Floats, num_resamples: int, seed: int
) -> list[Difference]:
    """One for each column of the (scores, sums) weights."""
    # One seed draws the same videos for both, which cancels how hard each video is.
    samples = _resampled_scores(b, num_resamples, seed) - _resampled_scores(a, num_resamples, seed)
    samples = samples @ weights
    observed = np.subtract(_scores(b.sum(axis=0)), _scores(a.sum(axis=0))) @ weights
    low, high = np.percentile(samples, _PERCENTILES, axis=0)
    rarer_side = np.minimum((samples <= 0).sum(axis=0), (samples >= 0).sum(axis=0))
    p_values = np.minimum(1.0, 2 * (rarer_side + 1) / (num_resamples + 1))
    rows = np.column_stack((observed, low, high, p_values)).tolist()
    return [Difference(*row) for row in rows]


def _resampled_scores(table: Floats, num_resamples: int, seed: int) -> Floats:
    """(resamples, SCORE_NAMES)"""
    check_resampling(num_resamples, seed)
    random, num_videos = np.random.default_rng(seed), len(table)
    draws = (random.integers(num_videos, size=num_videos) for _ in range(num_resamples))
    return np.array([_scores(np.bincount(draw, minlength=num_videos) @ table) for draw in draws])


def _scores(totals: Floats) -> list[float]:
    scores = Totals(totals).scores()
    return [scores[name] for name in SCORE_NAMES]

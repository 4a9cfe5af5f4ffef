"""Bootstrap intervals: how far scores would move on another sample of as many videos."""

from collections.abc import Sequence

import numpy as np

from dvcray.errors import InputError
from dvcray.events import Floats
from dvcray.metrics.results import Difference, Interval
from dvcray.metrics.statistics import Table, Totals, require_scores

MIN_RESAMPLES, MAX_RESAMPLES = 100, 100_000
_PERCENTILES = (2.5, 97.5)
_TIE = 1e-9


def check_resampling(num_resamples: int, seed: int) -> None:
    if not MIN_RESAMPLES <= num_resamples <= MAX_RESAMPLES:
        raise InputError(
            f"resamples must be from {MIN_RESAMPLES} to {MAX_RESAMPLES:,}, not {num_resamples:,}"
        )
    if seed < 0:
        raise InputError(f"the seed must be 0 or more, not {seed}")


def bootstrap(table: Table, num_resamples: int, seed: int) -> dict[str, Interval]:
    return {
        name: Interval(*np.percentile(samples, _PERCENTILES).tolist())
        for name, samples in _resampled_scores(table, num_resamples, seed).items()
    }


class PairedBootstrap:
    """B minus A, from two tables with the same videos in the same order."""

    def __init__(self, a: Table, b: Table, num_resamples: int, seed: int) -> None:
        scores_a, scores_b = Totals.of(a).scores(), Totals.of(b).scores()
        self.names = [name for name in scores_a if name in scores_b]
        self._observed = {name: scores_b[name] - scores_a[name] for name in self.names}
        # One seed draws the same videos for both, which cancels how hard each video is.
        samples_a, samples_b = (_resampled_scores(table, num_resamples, seed) for table in (a, b))
        self._samples = {name: samples_b[name] - samples_a[name] for name in self.names}

    def difference(self, names: Sequence[str]) -> Difference:
        """Gives the difference in the sum of these scores."""
        require_scores(self.names, names)
        samples = np.sum([self._samples[name] for name in names], axis=0)
        # A tie is zero, and counts on both sides, whichever way this CPU's sums were rounded.
        samples[np.abs(samples) < _TIE] = 0
        low, high = np.percentile(samples, _PERCENTILES).tolist()
        rarer_side = int(min((samples <= 0).sum(), (samples >= 0).sum()))
        p_value = min(1.0, 2 * (rarer_side + 1) / (len(samples) + 1))
        return Difference(sum(self._observed[name] for name in names), low, high, p_value)


def _resampled_scores(table: Table, num_resamples: int, seed: int) -> dict[str, Floats]:
    """Gives each score's (resamples,) values."""
    check_resampling(num_resamples, seed)
    random, num_videos = np.random.default_rng(seed), len(table)
    draws = (random.integers(num_videos, size=num_videos) for _ in range(num_resamples))
    samples = [Totals.of(table, np.bincount(draw, minlength=num_videos)).scores() for draw in draws]
    return {name: np.array([scores[name] for scores in samples]) for name in samples[0]}

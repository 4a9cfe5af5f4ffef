"""Every metric's statistics for a video, and the scores that any sum of videos gives."""

from collections.abc import Collection, Iterable
from typing import Self

import numpy as np
import numpy.typing as npt

from dvcray.errors import InputError
from dvcray.events import Floats
from dvcray.metrics.metric import Metric, VideoBatch
from dvcray.metrics.ragged import Ints
from dvcray.metrics.registry import METRICS

Table = npt.NDArray[np.void]
"""A record for each video, with `num_videos` and a field for each metric, under its first name."""


def compute_statistics(batch: VideoBatch) -> Table:
    fields = {metric.names[0]: _rows_of(metric, batch) for metric in METRICS}
    fields["num_videos"] = np.array([bool(video.pairings) for video in batch.videos])
    layout = [(name, np.float64, rows.shape[1:]) for name, rows in fields.items()]
    return np.array(list(zip(*fields.values(), strict=True)), layout)


def _rows_of(metric: Metric, batch: VideoBatch) -> Floats:
    if len(rows := metric.statistics(batch)) != len(batch.videos):
        name = type(metric).__name__
        raise ValueError(f"{name}.statistics gave {len(rows)} rows for {len(batch.videos)} videos")
    return rows


class Totals:
    """One video's record, or a sum of records, read as scores on the 0-100 scale."""

    def __init__(self, record: np.void) -> None:
        self.record = record
        self._num_videos = float(record["num_videos"]) or 1

    @classmethod
    def of(cls, table: Table, counts: Ints | None = None) -> Self:
        """Sums a table, taking each video once, or as many times as `counts` says."""
        rows = table.view(np.float64).reshape(len(table), -1)
        sums = rows.sum(axis=0) if counts is None else counts @ rows
        return cls(sums.view(table.dtype)[0])

    def scores(self) -> dict[str, float]:
        scores: dict[str, float] = {}
        for metric in METRICS:
            own = metric.scores(self.record[metric.names[0]], self._num_videos)
            if taken := own.keys() & scores.keys():
                raise ValueError(f"{type(metric).__name__}: another metric gives {min(taken)!r}")
            scores |= own
        return scores

    def per_threshold(self) -> dict[float, dict[str, float]]:
        rows: dict[float, dict[str, float]] = {}
        for metric in METRICS:
            own = metric.per_threshold(self.record[metric.names[0]], self._num_videos)
            for threshold, scores in own.items():
                rows.setdefault(threshold, {}).update(scores)
        return rows


def require_scores(available: Collection[str], names: Iterable[str]) -> None:
    """Refuses to choose by paragraph METEOR where a long paragraph has ruled it out."""
    if "paragraph_meteor" in names and "paragraph_meteor" not in available:
        raise InputError("a paragraph is too long for paragraph_meteor; choose by another score")

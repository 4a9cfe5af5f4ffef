"""What is kept of each video, and the scores that any sum of videos gives."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dvcray.errors import InputError
from dvcray.metrics.captions import harmonic_mean
from dvcray.metrics.challenge import CHALLENGE_NAMES, THRESHOLDS
from dvcray.metrics.paragraphs import (
    NUM_PARAGRAPH_STATISTICS,
    PARAGRAPH_NAMES,
    num_unaligned,
    paragraph_scores,
)
from dvcray.metrics.ragged import Floats

SCORE_NAMES: tuple[str, ...] = (*CHALLENGE_NAMES, "f1", "soda_c", *PARAGRAPH_NAMES)
_NUM_CHALLENGE = len(THRESHOLDS) * len(CHALLENGE_NAMES)


@dataclass(frozen=True, slots=True)
class VideoStatistics:
    """One video's part in every score, as numbers that add up over videos."""

    values: tuple[float, ...]

    @classmethod
    def of(
        cls,
        challenge: Floats,
        is_annotated: bool,
        paragraph: Floats,
        soda_by_file: Sequence[tuple[float, float, float] | None],
    ) -> Self:
        """A file's SODA scores are None if it or the predictions lack the video."""
        soda = [(*scores, 1.0) if scores else (0.0,) * 4 for scores in soda_by_file]
        parts = ([is_annotated], challenge.ravel(), paragraph, np.ravel(soda))
        return cls(tuple(np.concatenate(parts).tolist()))


class Totals:
    """A sum of `VideoStatistics.values`, read as scores on the 0-100 scale."""

    def __init__(self, values: Floats) -> None:
        num_videos, challenge, paragraph, soda = np.split(
            values, np.cumsum([1, _NUM_CHALLENGE, NUM_PARAGRAPH_STATISTICS])
        )
        self._challenge = 100 * challenge.reshape(len(THRESHOLDS), -1) / (num_videos[0] or 1)
        self._paragraph = paragraph
        self._soda_by_file = [row for row in soda.reshape(-1, 4).tolist() if row[-1]]

    def scores(self) -> dict[str, float]:
        return {
            **_with_f1(self._challenge.mean(axis=0)),
            "soda_c": self.soda()["f1"],
            **{name: 100 * score for name, score in paragraph_scores(self._paragraph).items()},
        }

    @property
    def num_unaligned_paragraphs(self) -> int:
        return num_unaligned(self._paragraph)

    def per_threshold(self) -> dict[float, dict[str, float]]:
        return dict(zip(THRESHOLDS, map(_with_f1, self._challenge), strict=True))

    def soda(self) -> dict[str, float]:
        """Averaged over each file's predicted videos, then over the files that have any."""
        files = self._soda_by_file
        return {
            name: 100 * math.fsum(row[column] / row[-1] for row in files) / (len(files) or 1)
            for column, name in enumerate(("precision", "recall", "f1"))
        }


def require_scores(available: Collection[str], names: Iterable[str]) -> None:
    """Refuses to choose by paragraph METEOR where a long paragraph has ruled it out."""
    if "paragraph_meteor" in names and "paragraph_meteor" not in available:
        raise InputError("a paragraph is too long for paragraph_meteor; choose by another score")


def _with_f1(challenge: Floats) -> dict[str, float]:
    scores = dict(zip(CHALLENGE_NAMES, challenge.tolist(), strict=True))
    return scores | {"f1": harmonic_mean(scores["precision"], scores["recall"])}

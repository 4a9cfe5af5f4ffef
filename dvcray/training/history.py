"""What a run reports as it goes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from dvcray.training.selection import TRAINING_LOSS, merit_of


@dataclass(frozen=True)
class Verdict:
    """The judgement of one set of weights on one split."""

    scores: dict[str, float]
    signature: str


@dataclass(frozen=True)
class EpochRecord:
    phase: str
    epoch: int
    """Counted from 1 within the phase."""
    num_epochs: int
    figures: dict[str, float]
    """Mean losses, the learning rate and throughput."""
    verdict: Verdict | None
    is_best: bool
    """Of its phase so far."""

    def merit(self, names: Sequence[str]) -> float:
        """An epoch that was not validated has none."""
        if self.verdict is None:
            return -math.inf
        return merit_of(self.verdict.scores | {TRAINING_LOSS: self.figures["loss_total"]}, names)


@dataclass(frozen=True)
class EpochProgress:
    phase: str
    epoch: int
    num_epochs: int
    num_videos_done: int
    num_videos: int


def best_epoch(history: Sequence[EpochRecord]) -> EpochRecord | None:
    """The best of the latest phase that has been validated."""
    return next((record for record in reversed(history) if record.is_best), None)

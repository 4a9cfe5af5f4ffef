"""What a run reports as it goes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from dvcray.models.evaluator import SplitScores
from dvcray.training.selection import TRAINING_LOSS, objective_of


@dataclass(frozen=True)
class EpochRecord:
    phase: str
    epoch: int
    """The epoch's number, counted from 1 within the phase."""
    num_epochs: int
    metrics: dict[str, float] = field(metadata={"alias": "figures"})
    """Mean losses, the learning rate and throughput."""
    evaluation: SplitScores | None = field(metadata={"alias": "verdict"})
    """The validation scores, if the epoch was validated."""
    is_best: bool
    """Whether it is the best epoch of its phase so far."""

    def objective(self, names: Sequence[str]) -> float:
        """Sums these scores. An epoch that was not validated is worse than any other."""
        if self.evaluation is None:
            return -math.inf
        return objective_of(
            self.evaluation.scores | {TRAINING_LOSS: self.metrics["loss_total"]}, names
        )


@dataclass(frozen=True)
class EpochProgress:
    phase: str
    epoch: int
    num_epochs: int
    num_videos_done: int
    num_videos: int


@dataclass(frozen=True)
class RunState:
    """All that a run has done, as its checkpoint index stores it."""

    history: tuple[EpochRecord, ...] = ()
    finished: bool = False
    test: SplitScores | None = None

    def best(self) -> tuple[EpochRecord, SplitScores]:
        """Gives the best epoch and its scores. Every finished run has one."""
        best = best_epoch(self.history)
        if not (best and best.evaluation):
            raise ValueError("no epoch has been validated")
        return best, best.evaluation


Report = EpochProgress | RunState
"""The state is reported after each stored epoch, and at the end."""


def best_epoch(history: Sequence[EpochRecord]) -> EpochRecord | None:
    """Finds the best epoch of the latest phase that has been validated."""
    return next((record for record in reversed(history) if record.is_best), None)

"""What a run reports as it goes."""

import math
from collections.abc import Mapping, Sequence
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
class Choice:
    """The phase and the stopping point that a run found best, where it has several."""

    phase: str
    stopping_point: str
    evaluation: SplitScores


@dataclass(frozen=True)
class RunState:
    """All that a run has done, as its checkpoint index stores it."""

    history: tuple[EpochRecord, ...] = ()
    finished: bool = False
    test: SplitScores | None = None
    choice: Choice | None = None

    def best(self) -> tuple[EpochRecord, SplitScores]:
        """Gives the best epoch and its scores. Every finished run has one."""
        if self.choice:
            return best_epochs(self.history)[self.choice.phase], self.choice.evaluation
        best = best_epoch(self.history)
        if not (best and best.evaluation):
            raise ValueError("no epoch has been validated")
        return best, best.evaluation


Report = EpochProgress | RunState
"""The state is reported after each stored epoch, and at the end."""


def best_epochs(history: Sequence[EpochRecord]) -> dict[str, EpochRecord]:
    """Finds the best epoch of each phase that has been validated."""
    return {record.phase: record for record in history if record.is_best}


def best_stop(
    history: Sequence[EpochRecord], points: Mapping[str, Sequence[str]], names: Sequence[str]
) -> tuple[EpochRecord, str] | None:
    """Ranks each phase's best epoch at each of its stopping points. A tie goes to the earliest."""

    def objective(option: tuple[EpochRecord, str]) -> float:
        record, point = option
        scores = record.evaluation.scores if record.evaluation else {}
        return sum(scores.get(f"{name}_after_{point}", scores[name]) for name in names)

    options = [
        (best, point) for phase, best in best_epochs(history).items() for point in points[phase]
    ]
    return None if TRAINING_LOSS in names else max(options, key=objective, default=None)


def best_epoch(history: Sequence[EpochRecord]) -> EpochRecord | None:
    """Finds the best epoch of the latest phase that has been validated."""
    return next((record for record in reversed(history) if record.is_best), None)

"""Runs one trial: an optional tuner, and then the run that is scored. It does not use MLflow."""

from collections import deque
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass

from dvcray.models.card import CARD_FILE
from dvcray.sweeps.folder import SweepFolder
from dvcray.sweeps.space import Space
from dvcray.sweeps.state import Trial
from dvcray.training.config import DataConfig, RunConfig
from dvcray.training.earlier_models import OpenModel
from dvcray.training.export import write_model
from dvcray.training.history import EpochRecord, Report, RunState
from dvcray.training.inputs import RunInputs
from dvcray.training.preflight import load_inputs
from dvcray.training.runs import RunFolder
from dvcray.training.selection import objective_of
from dvcray.training.splits import Splits, load_splits

Train = Callable[[RunInputs, RunFolder], Generator[Report]]


@dataclass(frozen=True)
class TrialReport:
    """Sent when the tuner is ready, after each validation, and at the end."""

    tuner_history: tuple[EpochRecord, ...]
    state: RunState
    point: tuple[float, float] | None = None
    """After a validation: the percentage of epochs done, and the best objective so far."""
    is_replayed: bool = False
    """Whether that epoch is from before a resume, and so has faced early stopping already."""


@dataclass(frozen=True)
class TrialRunner:
    """What every trial of a sweep needs. It is sent to each trial's process."""

    space: Space
    folder: SweepFolder
    splits: Mapping[DataConfig, Splits]
    """The splits that the sweep has already loaded."""
    open_model: OpenModel

    def load(self, config: RunConfig) -> RunInputs:
        is_former = any(each.is_former for each in self.splits.values())
        splits = self.splits.get(config.data) or load_splits(config.data, is_former)
        return load_inputs(config, splits, self.open_model)

    def reports(self, trial: Trial, train: Train) -> Generator[TrialReport]:
        """Runs a trial from its last checkpoint, and reports its earlier epochs too."""
        chain = self.space.chain(trial.setting, trial.seed)
        tuner_history = self._train_tuner(chain.tuner, train).history if chain.tuner else ()
        yield TrialReport(tuner_history, RunState())

        inputs, num_seen = self.load(self.folder.last_of(chain)), 0
        with closing(_states(inputs, self.folder.of_trial(trial.number), train)) as states:
            for number, state in enumerate(states):
                for count in range(num_seen + 1, len(state.history) + 1):
                    if state.history[count - 1].evaluation:
                        so_far = RunState(state.history[:count])
                        objective = objective_of(so_far.best()[1].scores, self.space.rank_by)
                        point = 100 * count / max(sum(inputs.epochs.values()), 1), objective
                        yield TrialReport(tuner_history, so_far, point, is_replayed=number == 0)
                num_seen = len(state.history)
        yield TrialReport(tuner_history, state)

    def _train_tuner(self, config: RunConfig, train: Train) -> RunState:
        own, model = self.folder.of_tuner(config), self.folder.tuner_model(config)
        if (model / CARD_FILE).is_file():
            return own.checkpoints.state()
        inputs = self.load(config)
        [state] = deque(_states(inputs, own, train), maxlen=1)
        write_model(inputs, own.checkpoints, state, model)
        return state


def _states(inputs: RunInputs, folder: RunFolder, train: Train) -> Generator[RunState]:
    """Yields the stored state of a run, and then each that training brings it to."""
    yield (state := folder.checkpoints.last_sound_state())
    if not state.finished:
        with closing(train(inputs, folder)) as reports:
            yield from (report for report in reports if isinstance(report, RunState))

"""One trial: perhaps a tuner's run, and then the run that is scored. It writes no MLflow."""

from collections import deque
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace

from dvcray.models.card import CARD_FILE
from dvcray.sweeps.folder import SweepFolder
from dvcray.sweeps.space import Space
from dvcray.sweeps.state import Trial
from dvcray.training.config import RunConfig
from dvcray.training.export import write_model
from dvcray.training.history import EpochRecord, Report, RunState
from dvcray.training.inputs import RunInputs
from dvcray.training.preflight import load_inputs
from dvcray.training.runs import RunFolder
from dvcray.training.segmenter import OpenModel
from dvcray.training.selection import objective_of
from dvcray.training.splits import load_splits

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


class TrialInputs:
    """Loads a trial's inputs, with the splits that the sweep has already loaded where they fit."""

    def __init__(self, loaded: Mapping[RunConfig, RunInputs], open_model: OpenModel) -> None:
        self.splits = {config.data: inputs.splits for config, inputs in loaded.items()}
        self._open_model = open_model

    def __call__(self, config: RunConfig) -> RunInputs:
        is_former = any(each.is_former for each in self.splits.values())
        splits = self.splits.get(config.data) or load_splits(config.data, is_former)
        return load_inputs(config, splits, self._open_model)


def trial_reports(
    trial: Trial,
    space: Space,
    folder: SweepFolder,
    load: Callable[[RunConfig], RunInputs],
    train: Train,
) -> Generator[TrialReport]:
    """Runs a trial from wherever its checkpoints end, and reports its earlier epochs too."""
    chain, tuner = space.chain(trial.setting, trial.seed), RunState()
    if chain.tuner:
        own, model = folder.of_tuner(chain.tuner), folder.tuner_model(chain.tuner)
        if (model / CARD_FILE).is_file():
            tuner = own.checkpoints.state()
        else:
            inputs = load(chain.tuner)
            [tuner] = deque(_states(inputs, own, train), maxlen=1)
            write_model(inputs, own.checkpoints, tuner, model)
    yield (report := TrialReport(tuner.history, RunState()))

    inputs, num_seen = load(folder.last_of(chain)), 0
    with closing(_states(inputs, folder.of_trial(trial.number), train)) as states:
        for number, state in enumerate(states):
            for count in range(num_seen + 1, len(state.history) + 1):
                if state.history[count - 1].evaluation:
                    so_far = RunState(state.history[:count])
                    objective = objective_of(so_far.best()[1].scores, space.rank_by)
                    point = 100 * count / max(sum(inputs.epochs.values()), 1), objective
                    yield TrialReport(tuner.history, so_far, point, is_replayed=number == 0)
            num_seen = len(state.history)
    yield replace(report, state=state)


def _states(inputs: RunInputs, folder: RunFolder, train: Train) -> Generator[RunState]:
    """Yields the stored state of a run, and then each that training brings it to."""
    yield (state := folder.checkpoints.last_sound_state())
    if not state.finished:
        with closing(train(inputs, folder)) as reports:
            yield from (report for report in reports if isinstance(report, RunState))

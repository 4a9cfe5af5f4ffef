"""Decides which trial starts next."""

from dvcray.sweeps.sampling import draw_setting
from dvcray.sweeps.space import Setting, Space
from dvcray.sweeps.state import SweepState, Trial
from dvcray.sweeps.trial import TrialReport
from dvcray.training.config import RunConfig
from dvcray.training.selection import objective_of


class TrialQueue:
    """The trials that are waiting or running.

    With early stopping, only a setting's first seed faces ASHA, which so compares like with like.
    Its other seeds follow if it finishes, and run to the end.

    A trial does not start while another is training the tuner that it needs. So a tuner is trained
    once, and no trial holds workers while it waits.
    """

    def __init__(self, space: Space, state: SweepState) -> None:
        self._space, self._state = space, state
        self._tuners: dict[int, RunConfig | None] = {}
        self.running: set[int] = set()
        self._training_a_tuner: set[int] = set()

    def start_next(self, concurrency: int) -> Trial | None:
        """Takes a trial, if one can start now. If none can and none runs, the sweep is over."""
        while len(self.running) < concurrency:
            waiting = [
                trial
                for trial in self._state.trials
                if trial.status == "unfinished" and trial.number not in self.running
            ]
            busy = {self._tuners[number] for number in self._training_a_tuner} - {None}
            if free := next((each for each in waiting if self._tuner_of(each) not in busy), None):
                self.running.add(free.number)
                self._training_a_tuner.add(free.number)
                free.curve, free.error = [], None
                return free
            # Settings drawn far ahead would learn nothing from the trials now running.
            if len({repr(each.setting) for each in waiting}) >= concurrency or not self._draw():
                break
        return None

    def note(self, trial: Trial, report: TrialReport) -> None:
        self._training_a_tuner.discard(trial.number)
        if not report.state.history:
            # A trial that starts again reports every epoch again.
            trial.curve = []
        if report.point:
            trial.curve.append(report.point)
            trial.scores = report.state.best()[1].scores
        if choice := report.state.choice:
            trial.scores = choice.evaluation.scores
            trial.curve[-1] = trial.curve[-1][0], objective_of(trial.scores, self._space.rank_by)

    def end(self, trial: Trial, error: str | None = None) -> None:
        trial.error, trial.status = error, "failed"
        if error is None:
            trial.status = "finished" if trial.curve[-1][0] >= 100 else "stopped"
        self.running.discard(trial.number)
        self._training_a_tuner.discard(trial.number)
        if trial.status == "finished" and trial.may_stop:
            self._add(trial.setting, self._space.seeds[1:], may_stop=False)

    def _draw(self) -> bool:
        space, state = self._space, self._state
        while state.num_draws < len(space.grid) * space.config.samples:
            setting = draw_setting(space, state)
            state.num_draws += 1
            if setting is not None:
                may_stop = space.config.early_stopping is not None
                self._add(setting, space.seeds[:1] if may_stop else space.seeds, may_stop)
                return True
        return False

    def _add(self, setting: Setting, seeds: tuple[int, ...], may_stop: bool) -> None:
        for seed in seeds:
            self._state.trials.append(Trial(len(self._state.trials) + 1, setting, seed, may_stop))

    def _tuner_of(self, trial: Trial) -> RunConfig | None:
        if trial.number not in self._tuners:
            chain = self._space.chain_if_valid(trial.setting, trial.seed)
            self._tuners[trial.number] = chain.tuner if chain else None
        return self._tuners[trial.number]

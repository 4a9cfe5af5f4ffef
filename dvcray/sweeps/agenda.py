"""Decides which trial starts next."""

from dvcray.errors import InputError
from dvcray.sweeps.ledger import Ledger, Status, Trial
from dvcray.sweeps.sampling import draw_setting
from dvcray.sweeps.space import Setting, Space
from dvcray.training.config import RunConfig


class Agenda:
    """With early stopping, only a setting's first seed faces ASHA, which so compares like with
    like. Its other seeds follow if it finishes, and run to the end.

    A trial does not start while another is training the tuner that it needs. So a tuner is trained
    once, and no trial holds workers while it waits.
    """

    def __init__(self, space: Space, ledger: Ledger, concurrency: int) -> None:
        self._space, self._ledger, self._concurrency = space, ledger, concurrency
        self._tuners: dict[int, RunConfig | None] = {}
        self._running: set[int] = set()
        self._training_a_tuner: set[int] = set()

    @property
    def is_idle(self) -> bool:
        return not self._running

    def start_next(self) -> Trial | None:
        """None if no trial can start now. If the agenda is idle too, the sweep is over."""
        while len(self._running) < self._concurrency:
            waiting = [
                trial
                for trial in self._ledger.trials
                if trial.status == "unfinished" and trial.number not in self._running
            ]
            busy = {self._tuners[number] for number in self._training_a_tuner} - {None}
            if free := next((each for each in waiting if self._tuner_of(each) not in busy), None):
                self._running.add(free.number)
                self._training_a_tuner.add(free.number)
                return free
            # Settings drawn far ahead would learn nothing from the trials now running.
            if (
                len({repr(each.setting) for each in waiting}) >= self._concurrency
                or not self._draw()
            ):
                break
        return None

    def tuner_is_ready(self, trial: Trial) -> None:
        self._training_a_tuner.discard(trial.number)

    def end(self, trial: Trial, status: Status) -> None:
        trial.status = status
        self._running.discard(trial.number)
        self._training_a_tuner.discard(trial.number)
        if status == "finished" and trial.may_stop:
            self._add(trial.setting, self._space.seeds[1:], may_stop=False)

    def _draw(self) -> bool:
        space, ledger = self._space, self._ledger
        while ledger.num_draws < len(space.grid) * space.config.samples:
            setting = draw_setting(space, ledger)
            ledger.num_draws += 1
            if setting is not None:
                may_stop = space.config.early_stopping is not None
                self._add(setting, space.seeds[:1] if may_stop else space.seeds, may_stop)
                return True
        return False

    def _add(self, setting: Setting, seeds: tuple[int, ...], may_stop: bool) -> None:
        for seed in seeds:
            self._ledger.trials.append(Trial(len(self._ledger.trials) + 1, setting, seed, may_stop))

    def _tuner_of(self, trial: Trial) -> RunConfig | None:
        if trial.number not in self._tuners:
            try:
                tuner = self._space.chain(trial.setting, trial.seed).tuner
            except InputError:
                # Drawn values can clash. The trial will meet the same error, and report it.
                tuner = None
            self._tuners[trial.number] = tuner
        return self._tuners[trial.number]

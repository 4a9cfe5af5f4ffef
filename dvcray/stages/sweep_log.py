"""Records a sweep's trials in its ledger, in MLflow and on the terminal. Only the driver writes."""

import dataclasses
import logging
import time

from dvcray.errors import InputError
from dvcray.outputs.scores import headline
from dvcray.stages.train_log import record_epochs, record_outcome
from dvcray.sweeps.folder import SweepFolder
from dvcray.sweeps.ledger import Ledger, Trial
from dvcray.sweeps.ranking import short_names, shown
from dvcray.sweeps.space import Space
from dvcray.tracking.run import TrackedRun

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 30


class SweepLog:
    def __init__(
        self, space: Space, folder: SweepFolder, ledger: Ledger, parent: TrackedRun
    ) -> None:
        self._space, self._folder, self._ledger, self._parent = space, folder, ledger, parent
        self._open: dict[int, TrackedRun] = {}
        self._last_line = time.monotonic()

    def run_of(self, trial: Trial) -> TrackedRun:
        """The trial's child run, made anew if the store lacks it."""
        if run := TrackedRun.reopen(trial.run_id):
            return run
        first = self._space.probes[0].model
        tags = {
            "mlflow.parentRunId": self._parent.id,
            "dvcray.storage": str(self._folder.of_trial(trial.number).location),
        }
        try:
            chain = self._space.chain(trial.setting, trial.seed)
        except InputError:
            params = {}
        else:
            params = dataclasses.asdict(self._folder.last_of(chain))
        name = f"{first.name}-{trial.number:03}"
        run = TrackedRun.create(first.experiment, name, params, tags)
        run.log_params({"sweep": trial.setting})
        trial.run_id = run.id
        self._ledger.write(self._folder.location)
        return run

    def started(self, trial: Trial) -> None:
        self._open[trial.number] = self.run_of(trial)
        self._open[trial.number].set_status("RUNNING")
        names = short_names(list(trial.setting))
        values = [f"{n}={shown(v)}" for n, v in zip(names, trial.setting.values(), strict=True)]
        self._say(f"Trial {trial.number} starts: {' '.join([*values, f'seed={trial.seed}'])}")

    def tuner_trained(self, trial: Trial) -> None:
        if tuner := self._space.chain(trial.setting, trial.seed).tuner:
            history = self._folder.of_tuner(tuner).checkpoints.state().history
            self._open[trial.number].log_params({"tuner_config": dataclasses.asdict(tuner)})
            record_epochs(self._open[trial.number], history, prefix="tuner/")

    def validated(self, trial: Trial) -> None:
        history = self._folder.of_trial(trial.number).checkpoints.state().history
        record_epochs(self._open[trial.number], history)
        if time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._say(
                f"Trial {trial.number} at {trial.curve[-1][0]:.0f}%: {headline(trial.scores)}"
            )

    def ended(self, trial: Trial) -> None:
        """The ledger is written last, so a trial that it calls ended is whole in MLflow."""
        run = self._open.pop(trial.number)
        run.set_tag("dvcray.outcome", trial.status)
        if trial.status == "failed":
            run.set_tag("dvcray.error", str(trial.error)[:5000])
            log.warning(f"trial {trial.number} failed: {trial.error}")
        elif trial.status == "stopped":
            where = f"at {trial.curve[-1][0]:.0f}%"
            self._say(f"Trial {trial.number} stopped early, {where}: {headline(trial.scores)}")
        else:
            record_outcome(run, self._folder.of_trial(trial.number).checkpoints.state())
            self._say(f"Trial {trial.number} finished: {headline(trial.scores)}")
        run.set_status("FAILED" if trial.status == "failed" else "FINISHED")
        self._ledger.write(self._folder.location)

    def close(self) -> None:
        for run in self._open.values():
            run.set_status("KILLED")

    def _say(self, line: str) -> None:
        self._last_line = time.monotonic()
        log.info(line)

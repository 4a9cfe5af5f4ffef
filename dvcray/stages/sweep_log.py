"""Records a sweep's trials in its ledger, in MLflow and on the terminal. Only the driver writes."""

import dataclasses
import logging
import time
from contextlib import suppress

from dvcray.errors import InputError
from dvcray.lock import LockLostError
from dvcray.outputs.scores import headline
from dvcray.stages.train_log import record_epochs, record_outcome
from dvcray.sweeps.folder import SweepFolder
from dvcray.sweeps.ledger import Ledger, Trial
from dvcray.sweeps.ranking import short_names, shown
from dvcray.sweeps.space import Space
from dvcray.tracking.backlog import Backlog
from dvcray.tracking.run import TrackedRun
from dvcray.tracking.store import StoreDownError

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 30


class SweepLog:
    def __init__(
        self, space: Space, folder: SweepFolder, ledger: Ledger, parent: TrackedRun
    ) -> None:
        self._space, self._folder, self._ledger, self._parent = space, folder, ledger, parent
        self._running: set[int] = set()
        self._backlog = Backlog()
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
        self._folder.write_ledger(self._ledger)
        return run

    def started(self, trial: Trial) -> None:
        self._running.add(trial.number)
        self.changed(trial)
        names = short_names(list(trial.setting))
        values = [f"{n}={shown(v)}" for n, v in zip(names, trial.setting.values(), strict=True)]
        self._say(f"Trial {trial.number} starts: {' '.join([*values, f'seed={trial.seed}'])}")

    def changed(self, trial: Trial) -> None:
        self._backlog.put(trial.number, lambda: self._record(trial))

    def validated(self, trial: Trial) -> None:
        self.changed(trial)
        if time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._say(
                f"Trial {trial.number} at {trial.curve[-1][0]:.0f}%: {headline(trial.scores)}"
            )

    def ended(self, trial: Trial) -> None:
        self._running.remove(trial.number)
        self._folder.write_ledger(self._ledger)
        if trial.status == "failed":
            log.warning(f"trial {trial.number} failed: {trial.error}")
        elif trial.status == "stopped":
            where = f"at {trial.curve[-1][0]:.0f}%"
            self._say(f"Trial {trial.number} stopped early, {where}: {headline(trial.scores)}")
        else:
            self._say(f"Trial {trial.number} finished: {headline(trial.scores)}")
        self.changed(trial)

    def catch_up(self) -> None:
        """Records what MLflow missed while it was down, or while the driver was."""
        for trial in self._ledger.trials:
            self.changed(trial)
        self._backlog.drain()

    def close(self) -> None:
        with suppress(StoreDownError, LockLostError):
            self._folder.claim.require_held()
            for trial in self._ledger.trials:
                if trial.number in self._running:
                    self.run_of(trial).set_status("KILLED")

    def _record(self, trial: Trial) -> None:
        """Brings the child run up to date with the checkpoints and the ledger."""
        self._folder.claim.require_held()
        run = self.run_of(trial)
        if trial.status != "unfinished" and run.tag("dvcray.outcome") == trial.status != "failed":
            return
        tuner = None
        with suppress(InputError):
            tuner = self._space.chain(trial.setting, trial.seed).tuner
        if tuner:
            run.log_params({"tuner_config": dataclasses.asdict(tuner)})
            history = self._folder.of_tuner(tuner).checkpoints.state().history
            record_epochs(run, history, prefix="tuner/")
        state = self._folder.of_trial(trial.number).checkpoints.state()
        record_epochs(run, state.history)
        if trial.status == "unfinished":
            run.set_status("RUNNING")
            return
        if trial.status == "finished":
            record_outcome(run, state)
        if trial.error:
            run.set_tag("dvcray.error", trial.error[:5000])
        run.set_status("FAILED" if trial.status == "failed" else "FINISHED")
        run.set_tag("dvcray.outcome", trial.status)

    def _say(self, line: str) -> None:
        self._last_line = time.monotonic()
        log.info(line)

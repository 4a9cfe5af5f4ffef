"""Records a sweep's trials in its state, in MLflow and on the terminal, from the driver."""

import dataclasses
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dvcray.errors import InputError
from dvcray.outputs.scores import headline
from dvcray.runtime.progress import Progress
from dvcray.storage.lock import LockLostError
from dvcray.sweeps.folder import SweepFolder
from dvcray.sweeps.ranking import short_names, shown
from dvcray.sweeps.space import Space
from dvcray.sweeps.state import SweepState, Trial
from dvcray.sweeps.trial import TrialReport
from dvcray.tracking.backlog import Backlog
from dvcray.tracking.run import TrackedRun
from dvcray.tracking.store import StoreDownError
from dvcray.tracking.training_log import record_epochs, record_outcome
from dvcray.training.history import RunState

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 30


class SweepLog:
    def __init__(
        self, space: Space, folder: SweepFolder, state: SweepState, parent: TrackedRun
    ) -> None:
        self._space, self._folder, self._state, self._parent = space, folder, state, parent
        self._running: set[int] = set()
        self._reports: dict[int, TrialReport] = {}
        self._backlog = Backlog()
        self._progress: Progress | None = None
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
        name = f"{first.name}-{trial.number:03} {_describe(trial)}"[:250]
        run = TrackedRun.create(first.experiment, name, params, tags)
        run.log_params({"sweep": trial.setting})
        trial.run_id = run.id
        self._folder.write_state(self._state)
        return run

    @contextmanager
    def searching(self) -> Iterator[None]:
        """Shows progress while trials run. At the end it records what MLflow has missed."""
        if num_ended := sum(trial.status != "unfinished" for trial in self._state.trials):
            log.info(f"Resuming the sweep, in which {num_ended} trials have ended")
        with Progress("Sweeping", self._space.most_trials, "trials", num_ended) as self._progress:
            yield
        for trial in self._state.trials:
            self.changed(trial)
        self._backlog.drain()

    def started(self, trial: Trial) -> None:
        self._running.add(trial.number)
        self._reports[trial.number] = TrialReport((), RunState())
        self.changed(trial)
        self._say(f"Trial {trial.number} starts: {_describe(trial)}")

    def changed(self, trial: Trial) -> None:
        self._backlog.put(trial.number, lambda: self._record(trial))

    def reported(self, trial: Trial, report: TrialReport) -> None:
        self._reports[trial.number] = report
        self.changed(trial)
        if report.point and time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._say(f"Trial {trial.number} at {report.point[0]:.0f}%: {headline(trial.scores)}")

    def ended(self, trial: Trial) -> None:
        self._running.remove(trial.number)
        if self._progress:
            self._progress.advance()
        self._folder.write_state(self._state)
        if trial.status == "failed":
            del self._reports[trial.number]
            log.warning(f"trial {trial.number} failed: {trial.error}")
        elif trial.status == "stopped":
            where = f"at {trial.curve[-1][0]:.0f}%"
            self._say(f"Trial {trial.number} stopped early, {where}: {headline(trial.scores)}")
        else:
            self._say(f"Trial {trial.number} finished: {headline(trial.scores)}")
        self.changed(trial)

    def close(self) -> None:
        with suppress(StoreDownError, LockLostError):
            self._folder.claim.require_held()
            for trial in self._state.trials:
                if trial.number in self._running:
                    self.run_of(trial).set_status("KILLED")

    def _record(self, trial: Trial) -> None:
        """Brings the child run up to date with the trial's reports."""
        self._folder.claim.require_held()
        run = self.run_of(trial)
        if trial.status != "unfinished" and run.tag("dvcray.outcome") == trial.status != "failed":
            return
        self._record_epochs(trial, run)
        if trial.status == "unfinished":
            run.set_status("RUNNING")
            return
        if trial.error:
            run.set_tag("dvcray.error", trial.error[:5000])
        run.set_status("FAILED" if trial.status == "failed" else "FINISHED")
        run.set_tag("dvcray.outcome", trial.status)

    def _record_epochs(self, trial: Trial, run: TrackedRun) -> None:
        if not self._space.allows(trial.setting):
            return
        chain, report = (
            self._space.chain(trial.setting, trial.seed),
            self._reports.get(trial.number),
        )
        if report is None:
            # It ran under an earlier driver, or failed before it could report its last epochs.
            tuner = self._folder.of_tuner(chain.tuner).checkpoints.state() if chain.tuner else None
            state = self._folder.of_trial(trial.number).checkpoints.state()
            report = TrialReport(tuner.history if tuner else (), state)
        if chain.tuner:
            run.log_params({"tuner_config": dataclasses.asdict(chain.tuner)})
            record_epochs(run, chain.tuner, report.tuner_history, prefix="tuner/")
        if trial.status == "finished":
            record_outcome(run, chain.model, report.state)
        else:
            record_epochs(run, chain.model, report.state.history)

    def _say(self, line: str) -> None:
        self._last_line = time.monotonic()
        log.info(line)


def _describe(trial: Trial) -> str:
    names = short_names(list(trial.setting))
    values = [f"{n}={shown(v)}" for n, v in zip(names, trial.setting.values(), strict=True)]
    return " ".join([*values, f"seed={trial.seed}"])

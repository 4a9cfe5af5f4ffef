"""A sweep on the driver: it hands out trials, and records them in its state and in MLflow."""

import dataclasses
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dvcray.outputs.scores import headline
from dvcray.runtime.progress import Progress
from dvcray.storage.lock import LockLostError
from dvcray.sweeps.inputs import SweepInputs
from dvcray.sweeps.ranking import short_names, shown
from dvcray.sweeps.state import SweepState, Trial
from dvcray.sweeps.trial import TrialReport, TrialRunner
from dvcray.sweeps.trial_queue import TrialQueue
from dvcray.tracking.backlog import Backlog
from dvcray.tracking.run import TrackedRun
from dvcray.tracking.store import StoreDownError
from dvcray.tracking.training_log import record_epochs, record_outcome
from dvcray.training.history import RunState

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 30


class TrackedSweep:
    """An executor takes trials from `start_next`, and reports on each to `note` and `end`."""

    def __init__(self, runner: TrialRunner, inputs: SweepInputs, parent: TrackedRun) -> None:
        self.runner, self.inputs, self.parent = runner, inputs, parent
        self.space, self.folder = runner.space, runner.folder
        self.state = SweepState.read(self.folder.location)
        self.queue = TrialQueue(self.space, self.state)
        self._reports: dict[int, TrialReport] = {}
        self._backlog = Backlog()
        self._progress: Progress | None = None
        self._last_line = time.monotonic()

    def run_of(self, trial: Trial) -> TrackedRun:
        """Returns the trial's child run, which is created if the store lacks it."""
        if run := TrackedRun.reopen(trial.run_id):
            return run
        first = self.space.first_run
        tags = {
            "mlflow.parentRunId": self.parent.id,
            "dvcray.storage": str(self.folder.of_trial(trial.number).location),
        }
        chain = self.space.chain_if_valid(trial.setting, trial.seed)
        params = dataclasses.asdict(self.folder.last_of(chain)) if chain else {}
        name = f"{first.name}-{trial.number:03} {_describe(trial)}"[:250]
        run = TrackedRun.create(first.experiment, name, params, tags)
        run.log_params({"sweep": trial.setting})
        trial.run_id = run.id
        self.folder.write_state(self.state)
        return run

    @contextmanager
    def searching(self) -> Iterator[None]:
        """Shows progress while trials run. At the end it records what MLflow has missed."""
        for trial in self.state.trials:
            # A failed trial is retried, since its cause may be what interrupted the sweep.
            trial.status = "unfinished" if trial.status == "failed" else trial.status
        if num_ended := sum(trial.status != "unfinished" for trial in self.state.trials):
            log.info(f"Resuming the sweep, in which {num_ended} trials have ended")
        with Progress("Sweeping", self.space.most_trials, "trials", num_ended) as self._progress:
            yield
        for trial in self.state.trials:
            self._record_soon(trial)
        self._backlog.drain()

    def start_next(self, concurrency: int) -> Trial | None:
        if trial := self.queue.start_next(concurrency):
            self._reports[trial.number] = TrialReport((), RunState())
            self._record_soon(trial)
            self._say(f"Trial {trial.number} starts: {_describe(trial)}")
        return trial

    def note(self, trial: Trial, report: TrialReport) -> None:
        self.queue.note(trial, report)
        self._reports[trial.number] = report
        self._record_soon(trial)
        if report.point and time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._say(f"Trial {trial.number} at {report.point[0]:.0f}%: {headline(trial.scores)}")

    def end(self, trial: Trial, error: str | None = None) -> None:
        self.queue.end(trial, error)
        if self._progress:
            self._progress.advance()
        self.folder.write_state(self.state)
        if trial.status == "failed":
            del self._reports[trial.number]
            log.warning(f"trial {trial.number} failed: {trial.error}")
        elif trial.status == "stopped":
            where = f"at {trial.curve[-1][0]:.0f}%"
            self._say(f"Trial {trial.number} stopped early, {where}: {headline(trial.scores)}")
        else:
            self._say(f"Trial {trial.number} finished: {headline(trial.scores)}")
        self._record_soon(trial)

    def close(self) -> None:
        with suppress(StoreDownError, LockLostError):
            self.folder.claim.require_held()
            for trial in self.state.trials:
                if trial.number in self.queue.running:
                    self.run_of(trial).set_status("KILLED")

    def _record_soon(self, trial: Trial) -> None:
        self._backlog.put(trial.number, lambda: self._record(trial))

    def _record(self, trial: Trial) -> None:
        """Brings the child run up to date with the trial's reports."""
        self.folder.claim.require_held()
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
        if not (chain := self.space.chain_if_valid(trial.setting, trial.seed)):
            return
        if not (report := self._reports.get(trial.number)):
            # It ran under an earlier driver, or failed before it could report its last epochs.
            tuner = self.folder.of_tuner(chain.tuner).checkpoints.state() if chain.tuner else None
            state = self.folder.of_trial(trial.number).checkpoints.state()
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

"""Drives a sweep's agenda through Ray Tune, with ASHA."""

import dataclasses
import time
import uuid
from types import SimpleNamespace
from typing import Any, cast

import ray.tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from dvcray.environment import environment
from dvcray.progress import Progress
from dvcray.stages.nodes import free_abandoned_reservations
from dvcray.stages.sweep_log import SweepLog
from dvcray.stages.sweep_trial import PROGRESS, REPLAYED, STOPPING_MERIT, Shared, run_trial
from dvcray.sweeps.agenda import Agenda
from dvcray.sweeps.config import EarlyStopping
from dvcray.sweeps.folder import SweepFolder
from dvcray.sweeps.ledger import Ledger, Status, Trial

# A trial only waits for its workers, which Ray Train places by themselves.
_CPUS_OF_A_TRIAL = 0.01
_SECONDS_BETWEEN_FREEING = 10
_SWITCHES = {
    # Its handler would end the sweep as if it had finished.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


def run_trials(
    shared: Shared, ledger: Ledger, agenda: Agenda, journal: SweepLog, progress: Progress
) -> None:
    """Until the agenda is empty. Needs a running Ray."""
    steering = _Steering(agenda, journal, progress, shared.folder)
    trainable = ray.tune.with_parameters(run_trial, shared=shared)
    storage = shared.folder.location / "ray"
    tuner = ray.tune.Tuner(
        ray.tune.with_resources(trainable, {"cpu": _CPUS_OF_A_TRIAL}),
        tune_config=ray.tune.TuneConfig(
            search_alg=steering,
            scheduler=_scheduler(shared.space.config.early_stopping, ledger, steering),
            num_samples=-1,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=ray.tune.RunConfig(
            # The ledger decides what resumes, so Tune always begins a new experiment.
            name=uuid.uuid4().hex[:12],
            storage_path=storage.path,
            storage_filesystem=storage.filesystem,
            # For a trial whose own node is lost. It goes on from its checkpoints.
            failure_config=ray.tune.FailureConfig(max_failures=1),
            callbacks=[_Reports(steering)],
            verbose=0,
        ),
    )
    with environment(_SWITCHES):
        tuner.fit()


class _PoliteASHA(ASHAScheduler):
    """Asks a trial to stop. Tune would kill it, and leave its Ray Train workers' CPUs reserved."""

    steering: "_Steering | None" = None

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        decision = super().on_trial_result(tune_controller, trial, result)
        if decision == self.STOP and self.steering and not result.get(REPLAYED):
            self.steering.ask_to_stop(trial.trial_id)
        return self.CONTINUE


def _scheduler(
    stopping: EarlyStopping | None, ledger: Ledger, steering: "_Steering"
) -> TrialScheduler:
    if stopping is None:
        return FIFOScheduler()
    asha = _PoliteASHA(
        time_attr=PROGRESS,
        metric=STOPPING_MERIT,
        mode="max",
        max_t=100,
        grace_period=round(100 * stopping.after_fraction),
        reduction_factor=stopping.keep_one_in,
        stop_last_trials=False,
    )
    # A resumed sweep's trials must still beat those that ended before it was cut off.
    for trial in ledger.trials:
        if trial.may_stop and trial.status in ("finished", "stopped"):
            earlier: Any = SimpleNamespace(trial_id=f"earlier-{trial.number}")
            asha.on_trial_add(cast(Any, None), earlier)
            for progress, merit in trial.curve:
                if progress < 100:
                    result = {PROGRESS: progress, STOPPING_MERIT: merit}
                    asha.on_trial_result(cast(Any, None), earlier, result)
    asha.steering = steering
    return asha


class _Steering(Searcher):
    """Hands Tune the agenda's trials, and notes what becomes of them."""

    def __init__(
        self, agenda: Agenda, journal: SweepLog, progress: Progress, folder: SweepFolder
    ) -> None:
        super().__init__()
        self._folder = folder
        self._agenda, self._journal, self._progress = agenda, journal, progress
        self._trials: dict[str, Trial] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher for a restore that is never used."""
        return {}

    def save(self, checkpoint_path: str) -> None:
        """The ledger is the state."""

    def suggest(self, trial_id: str) -> Any:
        if (trial := self._agenda.start_next()) is None:
            return Searcher.FINISHED if self._agenda.is_idle else None
        self._trials[trial_id] = trial
        trial.curve, trial.error = [], None
        self._journal.started(trial)
        return {"trial": dataclasses.asdict(trial)}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`end` hears of it, with the cause of an error."""

    def ask_to_stop(self, trial_id: str) -> None:
        self._folder.stop_request(self._trials[trial_id].number).write_bytes(b"")

    def note(self, trial_id: str, result: dict[str, Any]) -> None:
        trial = self._trials[trial_id]
        if "problem" in result:
            trial.error = result["problem"]
        elif "tuner_is_ready" in result:
            # A trial that Tune restarts reports every epoch again.
            trial.curve = []
            self._agenda.tuner_is_ready(trial)
            self._journal.changed(trial)
        elif PROGRESS in result:
            trial.curve.append((result[PROGRESS], result["merit"]))
            trial.scores = result["scores"]
            self._journal.validated(trial)

    def end(self, trial_id: str, crash: str | None = None) -> None:
        trial = self._trials.pop(trial_id)
        trial.error = trial.error or crash
        status: Status = "failed"
        if trial.error is None:
            status = "finished" if trial.curve[-1][0] >= 100 else "stopped"
        self._agenda.end(trial, status)
        self._journal.ended(trial)
        self._progress.advance()


class _Reports(ray.tune.Callback):
    """Unlike a searcher, a callback is told why a trial crashed."""

    def __init__(self, steering: _Steering) -> None:
        self._steering = steering
        self._last_freed = time.monotonic()

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        if time.monotonic() - self._last_freed > _SECONDS_BETWEEN_FREEING:
            free_abandoned_reservations()
            self._last_freed = time.monotonic()

    def on_trial_result(
        self, iteration: int, trials: Any, trial: TuneTrial, result: dict[str, Any], **info: Any
    ) -> None:
        self._steering.note(trial.trial_id, result)

    def on_trial_complete(self, iteration: int, trials: Any, trial: TuneTrial, **info: Any) -> None:
        self._steering.end(trial.trial_id)

    def on_trial_error(self, iteration: int, trials: Any, trial: TuneTrial, **info: Any) -> None:
        lines = str(trial.get_error() or "its process died").strip().splitlines()
        self._steering.end(trial.trial_id, crash=f"{lines[-1][:500]} (see Ray's log)")

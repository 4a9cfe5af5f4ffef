"""Runs a sweep's trials on Ray Tune, with ASHA. Each trial drives Ray Train workers of its own."""

import logging
import tempfile
import time
import uuid
from collections.abc import Generator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import ray.tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from dvcray.distributed.capacity import cluster_capacity
from dvcray.distributed.data_job import DataJobs
from dvcray.distributed.nodes import free_abandoned_reservations
from dvcray.distributed.planning import WorkerPlan, explain_a_blind_plan, plan_trials, plan_workers
from dvcray.distributed.ray_internals import actors_reservations
from dvcray.distributed.reading import video_source, video_sources
from dvcray.distributed.train_job import require_shared_inputs, run_workers
from dvcray.distributed.waiting import wait_for_room
from dvcray.errors import DvcrayError
from dvcray.runtime.environment import environment
from dvcray.sweeps.config import EarlyStopping
from dvcray.sweeps.state import SweepState, Trial
from dvcray.sweeps.trial import TrialRunner
from dvcray.tracking.sweep import TrackedSweep
from dvcray.tracking.system_metrics import SystemMetrics
from dvcray.training.batches import ReadVideos
from dvcray.training.caches import fill_caches
from dvcray.training.config import DataConfig
from dvcray.training.history import Report
from dvcray.training.inputs import RunInputs
from dvcray.training.runs import RunFolder

log = logging.getLogger(__name__)

PROGRESS, OBJECTIVE, REPLAYED = "percent_done", "objective", "replayed"

# A trial only waits for its workers, which Ray Train places by themselves.
_CPUS_OF_A_TRIAL = 0.01
_SECONDS_BETWEEN_FREEING = 10
_SECONDS_TO_TIDY_UP = 60
_SWITCHES = {
    # Its handler would end the sweep as if it had finished.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


def search_on_ray(sweep: TrackedSweep) -> None:
    """Prepares what the trials share, and runs them until none is left. Needs a running Ray."""
    space, splits = sweep.space, sweep.runner.splits
    capacity, device = cluster_capacity(), space.first_run.trainer.device
    concurrency, plan = plan_trials(
        capacity,
        device,
        max(run.trainer.workers or 1 for chain in space.probes for run in chain.runs),
        space.config.trials_per_gpu,
        most=space.most_trials,
        asked=space.config.concurrency,
    )
    explain_a_blind_plan(capacity, device, plan)
    log.info(f"Device: {plan.device}; trials run {concurrency} at a time, each with {plan}")
    wait_for_room(plan, copies=concurrency)
    everything = plan_workers(capacity, plan.device, None)
    for each in sweep.inputs.values():
        require_shared_inputs(each, sweep.folder.location)
    for each in sweep.inputs.values():
        fill_caches(each, DataJobs(everything))
    readers = video_sources(list(splits.values()), space.first_run.data.cache_gib)
    shared = _Shared(sweep.runner, plan, dict(zip(splits, readers, strict=True)))
    _run_trials(sweep, shared, concurrency)


@dataclass(frozen=True)
class _Shared:
    """What the driver prepares once for all trials."""

    runner: TrialRunner
    plan: WorkerPlan
    readers: Mapping[DataConfig, ReadVideos]

    def train(
        self, system_metrics: SystemMetrics | None, inputs: RunInputs, folder: RunFolder
    ) -> Generator[Report]:
        data, splits = inputs.config.data, inputs.splits
        read = self.readers.get(data) or video_source(splits.table, splits.ids, data.cache_gib)
        fill_caches(inputs, DataJobs(self.plan))
        plan = replace(self.plan, num_workers=inputs.config.trainer.workers or 1)
        yield from run_workers(inputs, folder, plan, read, system_metrics)


class _Trainable(ray.tune.Trainable):
    """A class, since Tune waits for its `cleanup`, where it would abandon a function's workers."""

    def setup(self, config: dict[str, Any], shared: _Shared) -> None:  # type: ignore[override]
        self._trial = trial = Trial(**config["trial"])
        monitor = config["system_metrics"]
        train = partial(shared.train, SystemMetrics(**monitor) if monitor else None)
        self._reports = shared.runner.reports(trial, train)

    def step(self) -> dict[str, Any]:
        try:
            report = next(self._reports)
        except DvcrayError as error:
            return {"problem": str(error), "done": True}
        result: dict[str, Any] = {"report": report, "done": report.state.finished}
        # ASHA never sees a tuner ahead of a captioner, a later seed, or a run's last epoch.
        if report.point and report.point[0] < 100 and self._trial.may_stop:
            result[PROGRESS], result[OBJECTIVE] = report.point
            result[REPLAYED] = report.is_replayed
        return result

    def cleanup(self) -> None:
        self._reports.close()


def _run_trials(sweep: TrackedSweep, shared: _Shared, concurrency: int) -> None:
    searcher, stopping = _QueueSearcher(sweep, concurrency), sweep.space.config.early_stopping
    scratch = tempfile.TemporaryDirectory(prefix="dvcray-", ignore_cleanup_errors=True)
    trainable = ray.tune.with_parameters(_Trainable, shared=shared)
    tuner = ray.tune.Tuner(
        ray.tune.with_resources(trainable, {"cpu": _CPUS_OF_A_TRIAL}),
        tune_config=ray.tune.TuneConfig(
            search_alg=searcher,
            scheduler=ResumedASHA(stopping, sweep.state) if stopping else None,
            num_samples=-1,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=ray.tune.RunConfig(
            # The sweep's own state decides what resumes, so Tune always begins a new experiment.
            name=uuid.uuid4().hex[:12],
            storage_path=scratch.name,
            checkpoint_config=ray.tune.CheckpointConfig(checkpoint_at_end=False),
            # For a trial whose own node is lost. It goes on from its checkpoints.
            failure_config=ray.tune.FailureConfig(max_failures=1),
            callbacks=[_Outcomes(searcher)],
            verbose=0,
        ),
    )
    others = actors_reservations().keys()
    with scratch, environment(_SWITCHES):
        tuner.fit()
    # Tune gives its last trials only seconds to clean up.
    deadline = time.monotonic() + _SECONDS_TO_TIDY_UP
    while actors_reservations().keys() - others and time.monotonic() < deadline:
        free_abandoned_reservations()
        time.sleep(0.2)


class ResumedASHA(ASHAScheduler):
    """ASHA whose rungs start with the trials that ended before the sweep was interrupted."""

    def __init__(self, stopping: EarlyStopping, state: SweepState) -> None:
        super().__init__(
            time_attr=PROGRESS,
            metric=OBJECTIVE,
            mode="max",
            max_t=100,
            grace_period=round(100 * stopping.after_fraction),
            reduction_factor=stopping.keep_one_in,
            stop_last_trials=False,
        )
        no_controller: Any = None
        for trial in state.trials:
            if trial.may_stop and trial.status in ("finished", "stopped"):
                earlier: Any = SimpleNamespace(trial_id=f"earlier-{trial.number}")
                self.on_trial_add(no_controller, earlier)
                for progress, objective in trial.curve:
                    if progress < 100:
                        result = {PROGRESS: progress, OBJECTIVE: objective}
                        self.on_trial_result(no_controller, earlier, result)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        decision = super().on_trial_result(tune_controller, trial, result)
        return self.CONTINUE if result.get(REPLAYED) else decision

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        """Does nothing, since a trial's last report has no place on a rung."""


class _QueueSearcher(Searcher):
    """Hands Tune the queue's trials. Tune's own searchers cannot repeat only survivors' seeds."""

    def __init__(self, sweep: TrackedSweep, concurrency: int) -> None:
        super().__init__()
        self.sweep, self._concurrency = sweep, concurrency
        self.trials: dict[str, Trial] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Leaves all out of Tune's snapshots, since the sweep resumes from its own state."""
        return {}

    def save(self, checkpoint_path: str) -> None:
        """Does nothing, for the same reason as `__getstate__`."""

    def suggest(self, trial_id: str) -> Any:
        if (trial := self.sweep.start_next(self._concurrency)) is None:
            return None if self.sweep.queue.running else Searcher.FINISHED
        self.trials[trial_id] = trial
        monitor = SystemMetrics.of(trial.run_id)
        return {"trial": asdict(trial), "system_metrics": asdict(monitor) if monitor else None}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Does nothing, since only a callback is told why a trial crashed."""


class _Outcomes(ray.tune.Callback):
    """Reaches the sweep only through the searcher, which keeps it out of Tune's snapshots."""

    def __init__(self, searcher: _QueueSearcher) -> None:
        self._searcher = searcher
        self._last_freed = time.monotonic()

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        if time.monotonic() - self._last_freed > _SECONDS_BETWEEN_FREEING:
            free_abandoned_reservations()
            self._last_freed = time.monotonic()

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        own = self._searcher.trials[trial.trial_id]
        own.error = result.get("problem")
        if report := result.get("report"):
            self._searcher.sweep.note(own, report)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        own = self._searcher.trials.pop(trial.trial_id)
        self._searcher.sweep.end(own, own.error)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        lines = str(trial.get_error() or "its process died").strip().splitlines()
        own = self._searcher.trials.pop(trial.trial_id)
        self._searcher.sweep.end(own, own.error or f"{lines[-1][:500]} (see Ray's log)")

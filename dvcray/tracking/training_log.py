"""Shows a run's reports to the user, and records its epochs in MLflow."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

import dvcray
from dvcray.models.evaluator import SplitScores
from dvcray.outputs.scores import headline
from dvcray.runtime.progress import Progress
from dvcray.tracking.backlog import Backlog
from dvcray.tracking.run import TrackedRun
from dvcray.tracking.store import explained
from dvcray.training.config import RunConfig
from dvcray.training.history import EpochProgress, EpochRecord, Report, RunState
from dvcray.training.inputs import RunInputs
from dvcray.training.runs import RunFolder

log = logging.getLogger(__name__)


def run_tags(inputs: RunInputs, folder: RunFolder) -> dict[str, str]:
    parent = inputs.parent
    lineage = (
        {"dvcray.parent": str(inputs.config.init_from), "dvcray.parent_weights": parent.digest}
        if parent
        else {}
    )
    return lineage | {
        "dvcray.version": dvcray.__version__,
        "dvcray.data_fingerprint": inputs.fingerprint,
        "dvcray.features": str(inputs.splits.table.spec),
        "dvcray.storage": str(folder.location),
    }


def record_epochs(
    run: TrackedRun, config: RunConfig, history: Sequence[EpochRecord], prefix: str = ""
) -> None:
    """Records the epochs that MLflow lacks, those of a driver that was cut off included."""
    num_recorded = run.last_step(f"{prefix}train/epoch")
    for step, record in enumerate(history[num_recorded:], num_recorded + 1):
        scores = record.evaluation.scores if record.evaluation else {}
        sections = {"train": record.metrics | {"epoch": record.epoch}, "val": scores}
        if config.has_several_phases:
            # MLflow groups its charts by prefix, so each phase gets a section of its own.
            sections[record.phase] = sections["train"] | scores
        run.log_metrics(
            {f"{prefix}{name}/{k}": v for name, each in sections.items() for k, v in each.items()},
            step,
        )


def record_outcome(run: TrackedRun, config: RunConfig, state: RunState) -> None:
    record_epochs(run, config, state.history)
    best, evaluation = state.best()
    summary = {f"best/{name}": score for name, score in evaluation.scores.items()}
    if state.test:
        summary |= {f"test/{name}": score for name, score in state.test.scores.items()}
    run.log_metrics(summary | {"best/epoch": best.epoch}, len(state.history))
    run.set_tag("dvcray.score_signature", evaluation.signature)
    if state.choice:
        run.set_tag("dvcray.best_phase", state.choice.phase)
        run.set_tag("dvcray.stopping_point", state.choice.stopping_point)


def state_of_0_2_0(run: TrackedRun, config: RunConfig) -> RunState:
    """Reads a finished run with no phases, whose scores version 0.2.0 kept in MLflow alone."""
    metrics = run.client.get_run(run.id).data.metrics
    val, test = (
        SplitScores(
            {n: metrics[f"{part}/{n}"] for n in config.score_names if f"{part}/{n}" in metrics}, ""
        )
        for part in ("best", "test")
    )
    record = EpochRecord(config.model.kind, 0, 0, {}, val, is_best=True)
    return RunState((record,), finished=True, test=test if test.scores else None)


def record_blind_scores(run: TrackedRun, scores: Mapping[str, float] | None) -> None:
    """Puts the blind baseline's validation scores beside a finished run's own, once."""
    with explained(f"run {run.id}"):
        if scores and not run.client.get_metric_history(run.id, "blind/f1"):
            run.log_metrics({f"blind/{name}": score for name, score in scores.items()}, step=0)


class TrainingLog:
    def __init__(
        self, run: TrackedRun, config: RunConfig, state: RunState, backlog: Backlog
    ) -> None:
        self._run, self._config, self._backlog = run, config, backlog
        self.state = state
        """The latest that the workers have reported."""
        self._open = ExitStack()
        self._progress: Progress | None = None
        self._num_videos_done = 0

    def show(self, report: Report) -> None:
        if isinstance(report, EpochProgress):
            self._advance(report)
            return
        new, self.state = report.history[len(self.state.history) :], report
        for record in new:
            log.info(_summary(record, self._config))
            if record.epoch == record.num_epochs:
                self.close()
        self._backlog.put("epochs", lambda: record_epochs(self._run, self._config, report.history))

    def close(self) -> None:
        self._open.close()
        self._progress = None

    def _advance(self, report: EpochProgress) -> None:
        """Moves one bar for the whole phase, so that the time left is more than an epoch's."""
        done = (report.epoch - 1) * report.num_videos + report.num_videos_done
        if self._progress is None:
            total = report.num_epochs * report.num_videos
            self._progress = self._open.enter_context(Progress("Training", total, done=done))
        else:
            self._progress.advance(done - self._num_videos_done)
        self._num_videos_done = done


def _summary(record: EpochRecord, config: RunConfig) -> str:
    title = f"{record.phase.title()} epoch" if config.has_several_phases else "Epoch"
    parts = [f"{title} {record.epoch:>{len(str(record.num_epochs))}}/{record.num_epochs}"]
    if record.metrics:
        parts.append(f"loss {record.metrics['loss_total']:6.3f}")
        parts.append(f"{record.metrics['videos_per_second']:5.1f} videos/s")
    parts += config.spec.epoch_summary(record.metrics)
    if record.evaluation:
        parts.append(headline(record.evaluation.scores))
    return "  ".join(parts + ["best"] * record.is_best)

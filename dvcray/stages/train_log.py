"""Shows a run's reports to the user, and records its epochs in MLflow."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack

import dvcray
from dvcray.models.sgr.config import PHASES as SGR_PHASES
from dvcray.outputs.scores import headline
from dvcray.progress import Progress
from dvcray.tracking.backlog import Backlog
from dvcray.tracking.run import TrackedRun
from dvcray.training.checkpoints import Checkpoints, RunState
from dvcray.training.history import EpochProgress, EpochRecord
from dvcray.training.inputs import RunInputs
from dvcray.training.runs import RunFolder

log = logging.getLogger(__name__)


def run_tags(inputs: RunInputs, folder: RunFolder) -> dict[str, str]:
    return {
        "dvcray.version": dvcray.__version__,
        "dvcray.data_fingerprint": inputs.fingerprint,
        "dvcray.features": str(inputs.splits.table.spec),
        "dvcray.storage": str(folder.location),
    }


def record_epochs(run: TrackedRun, history: Sequence[EpochRecord], prefix: str = "") -> None:
    """Record the epochs that MLflow lacks, those of a driver that was cut off included."""
    num_recorded = run.last_step(f"{prefix}train/epoch")
    for step, record in enumerate(history[num_recorded:], num_recorded + 1):
        figures = record.figures | {"epoch": record.epoch}
        metrics = {f"{prefix}train/{name}": value for name, value in figures.items()}
        if record.verdict:
            metrics |= {f"{prefix}val/{name}": v for name, v in record.verdict.scores.items()}
        if record.phase in SGR_PHASES:
            # MLflow groups its charts by prefix, so each phase gets a section of its own.
            scores = record.verdict.scores if record.verdict else {}
            metrics |= {f"{prefix}{record.phase}/{k}": v for k, v in (figures | scores).items()}
        run.log_metrics(metrics, step)


def record_outcome(run: TrackedRun, state: RunState) -> None:
    record_epochs(run, state.history)
    best, verdict = state.best()
    summary = {f"best/{name}": score for name, score in verdict.scores.items()}
    if state.test:
        summary |= {f"test/{name}": score for name, score in state.test.scores.items()}
    run.log_metrics(summary | {"best/epoch": best.epoch}, len(state.history))
    run.set_tag("dvcray.score_signature", verdict.signature)


class TrainingLog:
    def __init__(self, run: TrackedRun, checkpoints: Checkpoints, backlog: Backlog) -> None:
        self._run, self._checkpoints, self._backlog = run, checkpoints, backlog
        self._open = ExitStack()
        self._progress: Progress | None = None
        self._num_videos_done = 0

    def show(self, report: EpochProgress | EpochRecord) -> None:
        if isinstance(report, EpochProgress):
            self._advance(report)
            return
        log.info(_summary(report))
        history = self._checkpoints.state().history
        self._backlog.put("epochs", lambda: record_epochs(self._run, history))
        if report.epoch == report.num_epochs:
            self.close()

    def close(self) -> None:
        self._open.close()
        self._progress = None

    def _advance(self, report: EpochProgress) -> None:
        """One bar for the whole phase, so that the time left is more than an epoch's."""
        done = (report.epoch - 1) * report.num_videos + report.num_videos_done
        if self._progress is None:
            total = report.num_epochs * report.num_videos
            self._progress = self._open.enter_context(Progress("Training", total, done=done))
        else:
            self._progress.advance(done - self._num_videos_done)
        self._num_videos_done = done


def _summary(record: EpochRecord) -> str:
    title = f"{record.phase.title()} epoch" if record.phase in SGR_PHASES else "Epoch"
    parts = [
        f"{title} {record.epoch:>{len(str(record.num_epochs))}}/{record.num_epochs}",
        f"loss {record.figures['loss_total']:6.3f}",
        f"{record.figures['videos_per_second']:5.1f} videos/s",
    ]
    if "greedy_reward" in record.figures:
        sampled, greedy = (record.figures[f"{kind}_reward"] for kind in ("sampled", "greedy"))
        parts.append(f"reward {sampled:.4f} sampled, {greedy:.4f} greedy")
    if record.verdict:
        parts.append(headline(record.verdict.scores))
    return "  ".join(parts + ["best"] * record.is_best)

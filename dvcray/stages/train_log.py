"""Shows a run's reports to the user, and records its epochs in MLflow."""

import logging
from contextlib import ExitStack

from dvcray.outputs.scores import headline
from dvcray.progress import Progress
from dvcray.tracking.run import TrackedRun
from dvcray.training.checkpoints import Checkpoints
from dvcray.training.history import EpochProgress, EpochRecord

log = logging.getLogger(__name__)


class TrainingLog:
    def __init__(self, run: TrackedRun, checkpoints: Checkpoints) -> None:
        self._run, self._checkpoints = run, checkpoints
        self._num_recorded = run.last_step("train/epoch")
        self._open = ExitStack()
        self._progress: Progress | None = None
        self._num_videos_done = 0

    def show(self, report: EpochProgress | EpochRecord) -> None:
        if isinstance(report, EpochProgress):
            self._advance(report)
            return
        log.info(_summary(report))
        self.catch_up()
        if report.epoch == report.num_epochs:
            self.close()

    def catch_up(self) -> None:
        """Record the epochs that MLflow lacks, those of a driver that was cut off included."""
        for record in self._checkpoints.state().history[self._num_recorded :]:
            metrics = {f"train/{name}": value for name, value in record.figures.items()}
            if record.verdict:
                metrics |= {f"val/{name}": value for name, value in record.verdict.scores.items()}
            self._num_recorded += 1
            self._run.log_metrics(metrics | {"train/epoch": record.epoch}, self._num_recorded)

    def close(self) -> None:
        self._open.close()
        self._progress = None

    def _advance(self, report: EpochProgress) -> None:
        """One bar for the whole phase, so that the time left is that of the run."""
        done = (report.epoch - 1) * report.num_videos + report.num_videos_done
        if self._progress is None:
            total = report.num_epochs * report.num_videos
            self._progress = self._open.enter_context(Progress("Training", total, done=done))
        else:
            self._progress.advance(done - self._num_videos_done)
        self._num_videos_done = done


def _summary(record: EpochRecord) -> str:
    parts = [
        f"Epoch {record.epoch:>{len(str(record.num_epochs))}}/{record.num_epochs}",
        f"loss {record.figures['loss_total']:6.3f}",
        f"{record.figures['videos_per_second']:5.1f} videos/s",
    ]
    if record.verdict:
        parts.append(headline(record.verdict.scores))
    return "  ".join(parts + ["best"] * record.is_best)

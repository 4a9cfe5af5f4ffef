"""Builds a captioner's training loop from a run's config and splits."""

from collections.abc import Callable

import torch

from dvcray.hardware import Hardware
from dvcray.models.catalog import build_captioner
from dvcray.training.batches import ReadVideos
from dvcray.training.checkpoints import Checkpoints
from dvcray.training.config import RunConfig
from dvcray.training.history import EpochProgress, EpochRecord
from dvcray.training.judges import CaptionJudge
from dvcray.training.loop import TrainingLoop
from dvcray.training.splits import Splits


def assemble_loop(
    config: RunConfig,
    splits: Splits,
    read: ReadVideos,
    checkpoints: Checkpoints,
    hardware: Hardware,
    report: Callable[[EpochProgress | EpochRecord], None],
) -> TrainingLoop:
    torch.manual_seed(config.seed)
    model = build_captioner(config.model, splits.table.spec.width, splits.vocabulary)
    select_by = config.trainer.selection_scores
    return TrainingLoop(
        model=model,
        phases=model.phases(config.trainer.epochs, config.optimizer),
        events=splits.train,
        read=read,
        validation=CaptionJudge(splits.val, select_by),
        test=CaptionJudge(splits.test, select_by) if splits.test else None,
        checkpoints=checkpoints,
        config=config.trainer,
        seed=config.seed,
        hardware=hardware,
        report=report,
    )

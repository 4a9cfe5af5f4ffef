"""Builds the training loop that a run's inputs call for."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from dvcray.hardware import Hardware
from dvcray.metrics.limits import MAX_SENTENCE_CHARACTERS
from dvcray.metrics.meteor.scoring import sentence_meteor
from dvcray.metrics.ragged import Floats
from dvcray.models.catalog import build_captioner
from dvcray.models.interface import Phase
from dvcray.models.sgr.config import SGRConfig
from dvcray.models.tuner.config import TunerConfig
from dvcray.models.tuner.network import TunerNetwork
from dvcray.models.tuner.phase import TunerPhase
from dvcray.training.batches import ReadVideos
from dvcray.training.checkpoints import Checkpoints
from dvcray.training.history import EpochProgress, EpochRecord
from dvcray.training.inputs import RunInputs
from dvcray.training.judges import CaptionJudge, Judge, RetrievalJudge, StagesJudge
from dvcray.training.loop import TrainingLoop
from dvcray.training.memory import require_fit
from dvcray.training.splits import Videos


def assemble_loop(
    inputs: RunInputs,
    read: ReadVideos,
    checkpoints: Checkpoints,
    hardware: Hardware,
    report: Callable[[EpochProgress | EpochRecord], None],
) -> TrainingLoop:
    config, splits = inputs.config, inputs.splits
    require_model_fits(inputs, hardware)
    torch.manual_seed(config.seed)
    model, phases = _model_and_phases(inputs)
    return TrainingLoop(
        model=model,
        phases=phases,
        events=splits.train,
        read=read,
        validation=_judge(inputs, splits.val),
        test=_judge(inputs, splits.test) if splits.test else None,
        select_by=config.selection,
        checkpoints=checkpoints,
        config=config.trainer,
        seed=config.seed,
        hardware=hardware,
        report=report,
    )


def require_model_fits(inputs: RunInputs, hardware: Hardware) -> None:
    model, splits = inputs.config.model, inputs.splits
    width = splits.table.spec.width
    if isinstance(model, TunerConfig):
        require_fit(lambda: TunerNetwork(model, width), hardware.memory_bytes)
    else:
        require_fit(lambda: build_captioner(model, width, splits.vocabulary), hardware.memory_bytes)


def _model_and_phases(inputs: RunInputs) -> tuple[nn.Module, list[Phase[Any]]]:
    config, width = inputs.config, inputs.splits.table.spec.width
    if isinstance(config.model, TunerConfig):
        assert inputs.sentence_table, "a tuner's inputs name its sentences"
        embeddings = inputs.sentence_table.read(set().union(*inputs.sentences_by_split()))
        phase = TunerPhase(config.model, width, embeddings, config.trainer.epochs, config.optimizer)
        return phase.model, [phase]
    tuner = inputs.tuner.network if inputs.tuner else None
    model = build_captioner(config.model, width, inputs.splits.vocabulary, tuner)
    if inputs.head_start:
        model.load_state_dict(inputs.head_start.weights, strict=False)
    phases = model.phases(config.trainer.epochs, config.optimizer, meteor_reward)
    for each in phases:
        # One that is taken over keeps its place in the list, which seeds the later ones.
        each.num_epochs = inputs.epochs.get(each.name, 0)
    return model, phases


def meteor_reward(texts: Sequence[str], references: Sequence[str]) -> Floats:
    """A paragraph longer than the scorer's limit for a sentence is judged by its beginning."""
    cut = ([text[:MAX_SENTENCE_CHARACTERS] for text in side] for side in (texts, references))
    return sentence_meteor(*cut)


def _judge(inputs: RunInputs, references: Sequence[Videos]) -> Judge:
    if isinstance(inputs.config.model, TunerConfig):
        return RetrievalJudge(inputs.mended(references), inputs.config.model)
    if isinstance(inputs.config.model, SGRConfig):
        return StagesJudge(references, inputs.mended(references))
    return CaptionJudge(references)

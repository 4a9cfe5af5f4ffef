"""Builds the training loop that a run's inputs call for."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from dvcray.errors import InputError
from dvcray.events import Floats
from dvcray.metrics.cider import cider_of_sets
from dvcray.metrics.limits import MAX_SENTENCE_CHARACTERS
from dvcray.metrics.meteor.scoring import sentence_meteor
from dvcray.metrics.ngrams import Items
from dvcray.metrics.ragged import Ints
from dvcray.metrics.tokenizer import tokenize
from dvcray.models.capabilities import HasOwnScores, LearnsFromText
from dvcray.models.composed import ComposedCaptioner
from dvcray.models.evaluator import Evaluator
from dvcray.models.interface import Captioner, Phase
from dvcray.models.spec import TrainingSetup
from dvcray.runtime.hardware import Hardware
from dvcray.training.batches import ReadVideos
from dvcray.training.checkpoints import Checkpoints
from dvcray.training.earlier_models import build_from_parent
from dvcray.training.evaluator import CaptionEvaluator
from dvcray.training.history import Report
from dvcray.training.inputs import RunInputs
from dvcray.training.loop import TrainingLoop
from dvcray.training.memory import require_fit
from dvcray.training.splits import Videos, mended_events


def assemble_loop(
    inputs: RunInputs,
    read: ReadVideos,
    checkpoints: Checkpoints,
    hardware: Hardware,
    report: Callable[[Report], None],
) -> TrainingLoop:
    config, splits = inputs.config, inputs.splits
    require_fit(inputs, hardware.memory_bytes)
    torch.manual_seed(config.seed)
    model, phases = model_and_phases(inputs)
    if isinstance(model, Captioner | ComposedCaptioner):
        # Gradients pass through a frozen base, and would underflow in float16.
        model.place_on(replace(hardware, pretrained_dtype=None))
    return TrainingLoop(
        model=model,
        phases=phases,
        events=splits.train,
        read=read,
        validation=_evaluator(inputs, splits.val),
        test=_evaluator(inputs, splits.test) if splits.test else None,
        select_by=config.selection,
        checkpoints=checkpoints,
        config=config.trainer,
        seed=config.seed,
        hardware=hardware,
        report=report,
        windows=inputs.windows,
        spec=config.spec,
    )


def model_and_phases(inputs: RunInputs) -> tuple[nn.Module, list[Phase[Any]]]:
    config, spec, table = inputs.config, inputs.config.spec, inputs.sentence_table
    embeddings = table.read(set().union(*inputs.sentences_by_split())) if table else {}
    setup = TrainingSetup(
        config.trainer.epochs,
        config.optimizer,
        meteor_reward,
        embeddings,
        inputs.frame_cache,
        cider_reward,
        inputs.found_clips,
    )
    parent = inputs.parent
    model = build_from_parent(inputs, parent) if parent else spec.build(inputs.for_model)
    if isinstance(spec, LearnsFromText):
        model = spec.for_training(model, setup)
    if inputs.warm_start:
        model.load_state_dict(inputs.taken_over[1], strict=False)
    phases, names = spec.phases(model, setup), list(spec.epochs(config.trainer.epochs))
    if (made := [phase.name for phase in phases]) != names:
        raise InputError(
            f"the kind {config.model.kind!r} makes the phases {made}, and its `epochs` has {names}"
        )
    for each in phases:
        # One that is taken over keeps its place in the list, which seeds the later ones.
        each.num_epochs = inputs.epochs.get(each.name, 0)
        each.is_continued = parent is not None
        each.stream_dropout = config.data.stream_dropout * inputs.splits.table.spec.has_masks
    return model, phases


def meteor_reward(texts: Sequence[str], references: Sequence[str]) -> Floats:
    """Gives METEOR. A paragraph past the scorer's limit for a sentence is cut to that limit."""
    cut = ([text[:MAX_SENTENCE_CHARACTERS] for text in side] for side in (texts, references))
    return sentence_meteor(*cut)


def cider_reward(texts: Sequence[str], references: Sequence[str], sets: Ints) -> Floats:
    tokenized = {text: tokenize(text) for text in {*texts, *references}}
    items = Items([tokenized[text] for text in texts], [[tokenized[text]] for text in references])
    return cider_of_sets(items, sets)


def _evaluator(inputs: RunInputs, references: Sequence[Videos]) -> Evaluator:
    spec, captions = inputs.config.spec, CaptionEvaluator(references)
    if isinstance(spec, HasOwnScores):
        return spec.evaluator(captions, mended_events(references, inputs.splits.table))
    return captions

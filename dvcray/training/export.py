"""Turns a finished run's best checkpoint into a model folder."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from torch import Tensor

import dvcray
from dvcray.models.capabilities import Adapts, Composed, Staged, StoresPart
from dvcray.models.card import ModelCard, WindowSizes
from dvcray.models.domain import MAX_VIDEOS, TrainingDomain
from dvcray.models.folder import BACKBONE_FOLDER, checksum_backbone, save_model
from dvcray.pipeline.streams import EmbedFrames, Producers
from dvcray.runtime.hardware import Hardware
from dvcray.storage.location import Location
from dvcray.training.checkpoints import Checkpoints
from dvcray.training.history import RunState
from dvcray.training.inputs import RunInputs


def write_model(
    inputs: RunInputs, checkpoints: Checkpoints, state: RunState, folder: Location
) -> ModelCard:
    config, splits = inputs.config, inputs.splits
    best, evaluation = state.best()
    if (choice := state.choice) and isinstance(config.spec, Staged):
        config = replace(config, model=config.spec.stopped_at(choice.phase, choice.stopping_point))
    spec, parent = config.spec, inputs.parent
    durations = [splits.table.durations[key] for key in splits.train]
    windows = WindowSizes.fitting(durations) if inputs.epochs else None
    domain = _domain(inputs) if inputs.epochs else None
    if parent:
        windows = windows or parent.card.windows
        domain = domain | parent.domain if domain and parent.domain else domain or parent.domain
    card = ModelCard(
        name=config.name,
        dvcray_version=dvcray.__version__,
        model=config.model,
        features=splits.table.spec,
        scores=evaluation.scores,
        score_signature=evaluation.signature,
        data_fingerprint=inputs.fingerprint,
        num_training_videos=len(splits.train),
        vocabulary=splits.vocabulary.words if spec.writes_captions else (),
        tuner=inputs.tuner.network.config if inputs.tuner else None,
        windows=windows,
        table=config.data.features if splits.val or splits.test else None,
        table_fingerprint=splits.table.fingerprint() if splits.val or splits.test else None,
        has_segmenter=inputs.segmenter is not None,
    )
    if domain:
        domain.write(folder)
    if inputs.segmenter:
        inputs.segmenter.write(folder)
    weights: Mapping[str, Tensor] = checkpoints.weights(best)
    weights = spec.stored_weights(weights) if isinstance(spec, StoresPart) else weights
    if isinstance(spec, Adapts):
        spec.export(weights, Path(folder))
    save_model(folder, card, weights, inputs.seen)
    return card


def _domain(inputs: RunInputs) -> TrainingDomain | None:
    ids = list(inputs.splits.train)
    return TrainingDomain.fit(inputs.splits.table.read(ids[:: math.ceil(len(ids) / MAX_VIDEOS)]))


def add_backbone(inputs: RunInputs, folder: Path) -> None:
    """Bundles the image backbone and any describer, so that captioning downloads nothing."""
    [stream] = inputs.splits.table.spec.streams
    _, embed, _ = Producers(cpu := Hardware.choose("cpu", "float32")).of(stream).stages
    assert isinstance(embed, EmbedFrames)
    embed.load(cpu).save(folder / BACKBONE_FOLDER)
    checksum_backbone(Location.of(folder))
    if isinstance(spec := inputs.config.spec, Composed):
        spec.compose(inputs.for_model).describer.bundle(folder)

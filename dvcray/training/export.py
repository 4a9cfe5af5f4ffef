"""Turns a finished run's best checkpoint into a model folder."""

import math
from dataclasses import replace
from pathlib import Path

import dvcray
from dvcray.models.card import ModelCard, WindowSizes
from dvcray.models.domain import MAX_VIDEOS, TrainingDomain
from dvcray.models.folder import BACKBONE_FOLDER, checksum_backbone, load_model, save_model
from dvcray.storage.location import Location
from dvcray.training.checkpoints import Checkpoints
from dvcray.training.history import RunState
from dvcray.training.inputs import RunInputs


def write_model(
    inputs: RunInputs, checkpoints: Checkpoints, state: RunState, folder: Location
) -> ModelCard:
    config, splits = inputs.config, inputs.splits
    best, evaluation = state.best()
    if choice := state.choice:
        config = replace(config, model=config.spec.stopped_at(choice.phase, choice.stopping_point))
    spec, parent = config.spec, inputs.parent
    has_words = spec.writes_captions and not spec.reads_frames
    windows: WindowSizes | None = WindowSizes.fitting(
        [splits.table.durations[key] for key in splits.train]
    )
    domain = _domain(inputs) if inputs.epochs else None
    if parent:
        windows = windows if inputs.epochs else parent.card.windows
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
        vocabulary=splits.vocabulary.words if has_words else (),
        tuner=inputs.tuner.network.config if inputs.tuner else None,
        windows=windows,
        table=str(splits.table.location),
        table_fingerprint=splits.table.fingerprint(),
        has_segmenter=inputs.segmenter is not None,
    )
    if domain:
        domain.write(folder)
    if inputs.segmenter:
        inputs.segmenter.write(folder)
    save_model(folder, card, spec.stored_weights(checkpoints.weights(best)), inputs.seen)
    if spec.reads_frames:
        spec.export(load_model(folder).captioner, Path(folder))
    return card


def _domain(inputs: RunInputs) -> TrainingDomain | None:
    ids = list(inputs.splits.train)
    return TrainingDomain.fit(inputs.splits.table.read(ids[:: math.ceil(len(ids) / MAX_VIDEOS)]))


def add_backbone(card: ModelCard, folder: Path) -> None:
    """Bundles the image backbone and any describer, so that captioning downloads nothing."""
    from dvcray.video.featurizer import bundle_backbone

    bundle_backbone(card.features, folder / BACKBONE_FOLDER)
    checksum_backbone(Location.of(folder))
    card.spec.bundle(folder)

"""Gathers and checks what a run learns from, before Ray starts."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from dvcray.errors import InputError
from dvcray.events import Event, match_ids
from dvcray.features.frame_cache import FrameCache
from dvcray.features.spec import FeatureSpec
from dvcray.metrics.language import ANY_LANGUAGE
from dvcray.models.capabilities import Adapts, Composed, LearnsFromText
from dvcray.models.card import ModelCard
from dvcray.models.folder import TrainedTuner, load_model, load_tuner
from dvcray.models.seen import SeenVideos
from dvcray.text.embeddings import SentenceTable
from dvcray.text.vocabulary import Vocabulary
from dvcray.training.config import RunConfig
from dvcray.training.inputs import RunInputs
from dvcray.training.parent import Parent
from dvcray.training.segmenter import OpenModel, SegmenterModel
from dvcray.training.splits import Splits, Videos, ids_in
from dvcray.training.warm_start import WarmStart

log = logging.getLogger(__name__)

_FEW_VIDEOS = 100


def load_inputs(config: RunConfig, splits: Splits, open_model: OpenModel) -> RunInputs:
    config.require_lasting_storage()
    if config.bundle_backbone:
        require_one_backbone(splits.table.spec, str(splits.table.location))
    config = replace(config, model=config.spec.pinned())
    spec, storage, warm_start = config.spec, config.storage_location, None
    table = (
        SentenceTable.of(spec.text_encoder(), storage) if isinstance(spec, LearnsFromText) else None
    )
    if isinstance(spec, Composed):
        splits = replace(splits, vocabulary=Vocabulary(()))
    if config.spec.writes_captions and not splits.is_english:
        config = _for_another_language(config)
    tuner = _tuner(config.tuner, splits, open_model) if config.tuner else None
    if config.start_from:
        with open_model(config.start_from) as folder:
            trained, seen = load_model(folder), SeenVideos.read(folder)
        warm_start = WarmStart.of(trained, seen, config, splits, tuner)
        log.info(f"Taken from {config.start_from}, and not trained: {', '.join(warm_start.phases)}")
        warn_of_leaks(
            config.start_from, {"was trained on": seen.trained_on}, splits.val, splits.test
        )
    inputs = RunInputs(config, splits, tuner, table, warm_start)
    if config.init_from:
        inputs = _with_parent(inputs, config.init_from, open_model)
    if config.segmenter:
        segmenter = SegmenterModel.open(config.segmenter, open_model)
        name = f"the segmenter {config.segmenter}"
        segmenter.model.card.features.require_within(
            splits.table.spec, f"{splits.table.location}, for {name}"
        )
        warn_of_leaks(name, segmenter.seen.uses, splits.val, splits.test)
        inputs = replace(inputs, segmenter=segmenter)
    if isinstance(spec, Adapts):
        cache = FrameCache.of(encoder, storage) if (encoder := spec.frame_encoder()) else None
        inputs = replace(inputs, frame_cache=cache, found_events=_found_events(inputs))
    return inputs


def _with_parent(inputs: RunInputs, model: str, open_model: OpenModel) -> RunInputs:
    config, splits = inputs.config, inputs.splits
    with open_model(model) as folder:
        parent = Parent.read(folder, config)
    _check_earlier(model, parent.card, parent.seen, splits)
    vocabulary = parent.vocabulary_with(splits.vocabulary.words if config.trainer.epochs else ())
    splits = replace(splits, vocabulary=vocabulary)
    inputs = replace(
        inputs, splits=splits, parent=parent, tuner=parent.tuner, segmenter=parent.segmenter
    )
    parent.build(config.spec, inputs.for_model)
    return inputs


def _found_events(inputs: RunInputs) -> dict[str, tuple[Event, ...]]:
    """Finds the held-out videos' spans once, since no training changes them."""
    splits, spec = inputs.splits, inputs.config.spec
    assert isinstance(spec, Adapts)
    segmenter = spec.compose(inputs.for_model).segmenter
    videos = splits.table.read(ids_in([*splits.val, *splits.test]))
    return {video.id: tuple(segmenter.find_events(video)) for video in videos}


def require_one_backbone(features: FeatureSpec, source: str) -> None:
    if not all(stream.backbone for stream in features.streams):
        raise InputError(f"bundle_backbone: {source} names no backbone")
    if features.speech or len(features.streams) > 1:
        raise InputError(
            f"bundle_backbone: it takes one stream of frames, and {source} has {features}"
        )


def warn_of_limits(inputs: RunInputs) -> None:
    config, splits = inputs.config, inputs.splits
    if config.spec.writes_captions and not splits.is_english:
        log.warning(
            f"the captions are not English, and every score but {', '.join(ANY_LANGUAGE)} is for "
            "English only, as is any reward in training. The checkpoint is chosen by "
            f"{config.trainer.select_by}"
        )
    if len(splits.train) < _FEW_VIDEOS and splits.vocabulary.words and not inputs.parent:
        log.warning(
            "so few videos will teach little; a model that starts from nothing needs about a "
            "thousand, while small/writer learns from tens"
        )
    for note in config.spec.limits(splits.train.values(), splits.vocabulary):
        log.warning(note)


def _for_another_language(config: RunConfig) -> RunConfig:
    if config.trainer.select_by:
        return config
    return replace(config, trainer=replace(config.trainer, select_by="f1"))


def _tuner(model: str, splits: Splits, open_model: OpenModel) -> TrainedTuner:
    with open_model(model) as folder:
        tuner = load_tuner(folder)
    _check_earlier(f"the tuner {model}", tuner.card, tuner.seen, splits)
    return tuner


def _check_earlier(model: str, card: ModelCard, seen: SeenVideos, splits: Splits) -> None:
    card.features.require_match(splits.table.spec, f"{splits.table.location}, for {model}")
    warn_of_leaks(model, seen.uses, splits.val, splits.test)


def warn_of_leaks(
    model: str, uses: Mapping[str, Sequence[str]], val: Sequence[Videos], test: Sequence[Videos]
) -> None:
    for name, references in {"validation": val, "test": test}.items():
        held_out = ids_in(references)
        for use, ids in uses.items():
            if shared := match_ids(held_out, ids):
                log.warning(
                    f"{model} {use} {len(shared):,} of the {len(held_out):,} {name} "
                    f"videos, such as {min(shared)!r}, so {name} scores will be too high"
                )

"""Gathers and checks what a run learns from, before Ray starts."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from dvcray.errors import InputError
from dvcray.events import match_ids
from dvcray.metrics.language import ANY_LANGUAGE
from dvcray.models.folder import TrainedTuner, load_model, load_tuner
from dvcray.models.seen import SeenVideos
from dvcray.storage.workspace import is_thrown_away
from dvcray.text.embeddings import SentenceTable
from dvcray.training.config import RunConfig
from dvcray.training.inputs import RunInputs
from dvcray.training.segmenter import OpenModel
from dvcray.training.splits import Splits, ids_in
from dvcray.training.warm_start import WarmStart

log = logging.getLogger(__name__)


def load_inputs(config: RunConfig, splits: Splits, open_model: OpenModel) -> RunInputs:
    if config.storage is None and is_thrown_away():
        raise InputError(
            "the checkpoints would be in this job's working directory, which Ray deletes; "
            "give storage=s3://BUCKET/FOLDER, or a folder that every node mounts"
        )
    if config.bundle_backbone and not all(s.backbone for s in splits.table.spec.streams):
        raise InputError(f"bundle_backbone: {splits.table.location} names no backbone")
    encoder, warm_start = config.spec.text_encoder, None
    table = SentenceTable.of(encoder, config.storage_location) if encoder else None
    if config.spec.writes_captions and not splits.is_english:
        config = _for_another_language(config)
    tuner = _tuner(config.tuner, splits, open_model) if config.tuner else None
    if config.start_from:
        with open_model(config.start_from) as folder:
            trained, seen = load_model(folder), SeenVideos.read(folder)
        warm_start = WarmStart.of(trained, seen, config, splits, tuner)
        log.info(f"Taken from {config.start_from}, and not trained: {', '.join(warm_start.phases)}")
        _warn_of_leaks(config.start_from, {"was trained on": seen.trained_on}, splits)
    return RunInputs(config, splits, tuner, table, warm_start)


def warn_of_limits(inputs: RunInputs) -> None:
    config, splits = inputs.config, inputs.splits
    if config.spec.writes_captions and not splits.is_english:
        log.warning(
            f"the captions are not English, and every score but {', '.join(ANY_LANGUAGE)} is for "
            "English only, as is any reward in training. The checkpoint is chosen by "
            f"{config.trainer.select_by}"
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
    tuner.card.features.require_match(splits.table.spec, f"{splits.table.location}, for {model}")
    uses = {"was trained on": tuner.seen.trained_on, "was selected on": tuner.seen.selected_on}
    _warn_of_leaks(f"the tuner {model}", uses, splits)
    return tuner


def _warn_of_leaks(model: str, uses: Mapping[str, Sequence[str]], splits: Splits) -> None:
    for name, references in {"validation": splits.val, "test": splits.test}.items():
        held_out = ids_in(references)
        for use, ids in uses.items():
            if shared := match_ids(held_out, ids):
                log.warning(
                    f"{model} {use} {len(shared):,} of the {len(held_out):,} {name} "
                    f"videos, such as {min(shared)!r}, so {name} scores will be too high"
                )

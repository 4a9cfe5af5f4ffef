"""Gathers and checks what a run learns from, before Ray starts."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dvcray.errors import InputError
from dvcray.events import match_ids
from dvcray.metrics.language import ANY_LANGUAGE
from dvcray.model_source import model_folder
from dvcray.models.folder import TrainedTuner, load_model, load_tuner
from dvcray.models.pdvc import limits as pdvc_limits
from dvcray.models.pdvc.config import PDVCConfig
from dvcray.models.seen import SeenVideos
from dvcray.models.sgr import limits as sgr_limits
from dvcray.models.sgr.config import SGRConfig
from dvcray.models.tuner.config import TunerConfig
from dvcray.storage import Location
from dvcray.text.embeddings import SentenceTable
from dvcray.training.config import RunConfig
from dvcray.training.head_start import HeadStart
from dvcray.training.inputs import RunInputs
from dvcray.training.splits import Splits, ids_in
from dvcray.workspace import is_thrown_away

log = logging.getLogger(__name__)


def load_inputs(config: RunConfig, splits: Splits) -> RunInputs:
    if config.storage is None and is_thrown_away():
        raise InputError(
            "the checkpoints would be in this job's working directory, which Ray deletes; "
            "give storage=s3://BUCKET/FOLDER, or a folder that every node mounts"
        )
    if config.bundle_backbone and not all(s.backbone for s in splits.table.spec.streams):
        raise InputError(f"bundle_backbone: {splits.table.location} names no backbone")
    if isinstance(config.model, TunerConfig):
        table = SentenceTable.of(config.model.text_encoder, config.storage_location)
        return RunInputs(config, splits, sentence_table=table)
    if not splits.is_english:
        config = _for_another_language(config)
    tuner = _tuner(config.tuner, splits) if config.tuner else None
    head_start = None
    if config.start_from and isinstance(config.model, SGRConfig):
        with model_folder(config.start_from) as folder:
            trained, seen = load_model(folder), SeenVideos.read(folder)
        head_start = HeadStart.of(trained, seen, config.model, splits, tuner)
        log.info(f"Taken from {config.start_from}, and not trained: {', '.join(head_start.phases)}")
        _warn_of_leaks(config.start_from, {"was trained on": seen.trained_on}, splits)
    return RunInputs(config, splits, tuner, head_start=head_start)


def require_shared_inputs(inputs: RunInputs, folder: Location) -> None:
    """What workers read and write for themselves. Needs a running Ray."""
    from dvcray.stages.nodes import require_shared

    read = {"data.features": [inputs.splits.table.location]}
    if isinstance(model := inputs.config.model, TunerConfig) and Path(model.text_encoder).is_dir():
        read["model.text_encoder"] = [Location.of(model.text_encoder)]
    require_shared(read, {"storage": folder})


def warn_of_limits(inputs: RunInputs) -> None:
    model, videos = inputs.config.model, inputs.splits.train.values()
    notes: Iterable[str] = ()
    if isinstance(model, PDVCConfig):
        notes = pdvc_limits.limits_reached(model, videos, inputs.splits.vocabulary)
    elif isinstance(model, SGRConfig):
        notes = sgr_limits.limits_reached(model, videos)
    if not inputs.splits.is_english and not inputs.config.trains_tuner:
        reward = "; so is SGR's reward" if "reinforce" in inputs.epochs else ""
        log.warning(
            f"the captions are not English, and every score but {', '.join(ANY_LANGUAGE)} is for "
            f"English only{reward}. The checkpoint is chosen by {inputs.config.trainer.select_by}"
        )
    for note in notes:
        log.warning(note)


def _for_another_language(config: RunConfig) -> RunConfig:
    if config.trainer.select_by:
        return config
    return replace(config, trainer=replace(config.trainer, select_by="f1"))


def _tuner(model: str, splits: Splits) -> TrainedTuner:
    with model_folder(model) as folder:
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

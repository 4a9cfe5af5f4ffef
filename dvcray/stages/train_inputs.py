"""Gathers and checks what a run learns from, before Ray starts."""

import logging

from dvcray.errors import InputError
from dvcray.events import match_ids
from dvcray.model_source import model_folder
from dvcray.models.folder import TrainedTuner, load_tuner
from dvcray.models.pdvc.config import PDVCConfig
from dvcray.models.pdvc.limits import limits_reached
from dvcray.models.tuner.config import TunerConfig
from dvcray.text.embeddings import SentenceTable
from dvcray.training.config import RunConfig
from dvcray.training.inputs import RunInputs
from dvcray.training.splits import Splits, ids_in

log = logging.getLogger(__name__)


def load_inputs(config: RunConfig, splits: Splits) -> RunInputs:
    if config.bundle_backbone and not all(s.backbone for s in splits.table.spec.streams):
        raise InputError(f"bundle_backbone: {splits.table.location} names no backbone")
    if isinstance(config.model, TunerConfig):
        table = SentenceTable.of(config.model.text_encoder, config.storage_location)
        return RunInputs(config, splits, sentence_table=table)
    return RunInputs(config, splits, _tuner(config.tuner, splits) if config.tuner else None)


def warn_of_limits(inputs: RunInputs) -> None:
    if isinstance(inputs.config.model, PDVCConfig):
        for note in limits_reached(inputs.config.model, inputs.splits.train.values()):
            log.warning(note)


def _tuner(model: str, splits: Splits) -> TrainedTuner:
    with model_folder(model) as folder:
        tuner = load_tuner(folder)
    tuner.card.features.require_match(splits.table.spec, f"{splits.table.location}, for {model}")
    uses = {"was trained on": tuner.seen.trained_on, "was selected on": tuner.seen.selected_on}
    for name, references in {"validation": splits.val, "test": splits.test}.items():
        held_out = ids_in(references)
        for use, ids in uses.items():
            if shared := match_ids(held_out, ids):
                log.warning(
                    f"the tuner {model} {use} {len(shared):,} of the {len(held_out):,} {name} "
                    f"videos, such as {min(shared)!r}, so {name} scores will be too high"
                )
    return tuner

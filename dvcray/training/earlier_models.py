"""Opens and checks the trained models that a run builds on."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

import torch
from torch import nn

from dvcray.errors import InputError
from dvcray.events import match_ids
from dvcray.models.capabilities import ChecksParent
from dvcray.models.folder import TrainedModel, load_any, load_model, load_tuner
from dvcray.models.interface import Captioner
from dvcray.models.weights import under
from dvcray.storage.location import Location
from dvcray.text.vocabulary import Vocabulary
from dvcray.training.inputs import RunInputs
from dvcray.training.splits import Splits, ids_in

log = logging.getLogger(__name__)

OpenModel = Callable[[str], AbstractContextManager[Location]]
"""Gives a local folder for a model's path or URI."""


def with_earlier_models(inputs: RunInputs, open_model: OpenModel) -> RunInputs:
    """Adds the models that `tuner`, `start_from`, `init_from` and `segmenter` name."""
    config, splits = inputs.config, inputs.splits
    if config.tuner:
        with open_model(config.tuner) as folder:
            tuner = load_tuner(folder)
        _check_against_splits(f"the tuner {config.tuner}", tuner, splits)
        inputs = replace(inputs, tuner=tuner)
    if config.start_from:
        with open_model(config.start_from) as folder:
            inputs = _with_warm_start(inputs, load_model(folder))
    if config.init_from:
        with open_model(config.init_from) as folder:
            inputs = _with_parent(inputs, load_any(folder))
    if config.segmenter:
        segmenter = open_segmenter(config.segmenter, open_model)
        name = f"the segmenter {config.segmenter}"
        place = f"{splits.table.location}, for {name}"
        segmenter.card.features.require_within(splits.table.spec, place)
        _warn_of_leaks(name, segmenter.seen.uses, splits)
        inputs = replace(inputs, segmenter=segmenter)
    return inputs


def open_segmenter(name: str, open_model: OpenModel) -> TrainedModel:
    with open_model(name) as folder:
        model = load_model(folder)
    if model.card.spec.needs_segments or not isinstance(model.network, Captioner):
        raise InputError(
            f"segmenter: the model {model.card.name!r} has not learnt to find events; give a "
            "trained PDVC, PDVC-plus or SGR"
        )
    return model


def build_from_parent(inputs: RunInputs, parent: TrainedModel) -> nn.Module:
    """Makes the run's model with the parent's weights, grown to fit any new words."""
    spec = inputs.config.spec
    model = spec.build(inputs.for_model)
    own, weights = model.state_dict(), parent.network.state_dict()
    sizes = len(Vocabulary(parent.card.vocabulary)), len(inputs.splits.vocabulary)
    try:
        if odd := sorted(own.keys() ^ weights.keys()):
            raise ValueError(f"{'lacks' if odd[0] in own else 'has'} {odd[0]}, unlike this run")
        for name, tensor in own.items():
            if tensor.shape != weights[name].shape and not name.endswith("_extra_state"):
                with torch.no_grad():
                    weights[name] = spec.grown(name, weights[name], tensor, *sizes)
    except ValueError as error:
        raise InputError(
            f"init_from: the model {parent.card.name!r} {error}; give the run its `model` settings"
        ) from None
    model.load_state_dict(weights)
    return model


def _with_parent(inputs: RunInputs, parent: TrainedModel) -> RunInputs:
    config, splits, card = inputs.config, inputs.splits, parent.card
    try:
        if card.model.kind != config.model.kind:
            raise ValueError(f"is of the kind {card.model.kind!r}, not {config.model.kind!r}")
        if isinstance(config.spec, ChecksParent):
            config.spec.require_continuable(card.model)
    except ValueError as error:
        raise InputError(f"init_from: the model {card.name!r} {error}") from None
    _check_against_splits(str(config.init_from), parent, splits)
    # Known words keep their ids, and new ones follow.
    new_words = splits.vocabulary.words if config.trainer.epochs else ()
    vocabulary = Vocabulary([*dict.fromkeys([*card.vocabulary, *new_words])])
    inputs = replace(inputs, splits=replace(splits, vocabulary=vocabulary), parent=parent)
    inputs = replace(inputs, tuner=parent.tuner(), segmenter=parent.segmenter)
    build_from_parent(inputs, parent)  # It refuses weights that do not fit, before Ray starts.
    return inputs


def _with_warm_start(inputs: RunInputs, model: TrainedModel) -> RunInputs:
    inputs, splits = replace(inputs, warm_start=model), inputs.splits
    name, place = str(inputs.config.start_from), f"start_from: the model {model.card.name!r}"
    try:
        phases, _ = inputs.taken_over
    except ValueError as error:
        raise InputError(f"{place} {error}") from None
    model.card.features.require_match(splits.table.spec, str(splits.table.location))
    if model.card.vocabulary != splits.vocabulary.words:
        raise InputError(f"{place} has another vocabulary; give it the same training labels")
    theirs = under("tuner.network.", model.network.state_dict())
    ours = inputs.tuner.network.state_dict() if inputs.tuner else {}
    if ours.keys() != theirs.keys() or not all(ours[key].equal(theirs[key]) for key in ours):
        raise InputError(f"{place} and this run do not have the same tuner")
    if not inputs.epochs:
        raise InputError(f"{place} has already had every phase of this run")
    log.info(f"Taken from {name}, and not trained: {', '.join(phases)}")
    _warn_of_leaks(name, {"was trained on": model.seen.trained_on}, splits)
    return inputs


def _check_against_splits(name: str, model: TrainedModel, splits: Splits) -> None:
    model.card.features.require_match(splits.table.spec, f"{splits.table.location}, for {name}")
    _warn_of_leaks(name, model.seen.uses, splits)


def _warn_of_leaks(model: str, uses: Mapping[str, Sequence[str]], splits: Splits) -> None:
    for name, held_out in {"validation": ids_in(splits.val), "test": ids_in(splits.test)}.items():
        for use, ids in uses.items():
            if shared := match_ids(held_out, ids):
                log.warning(
                    f"{model} {use} {len(shared):,} of the {len(held_out):,} {name} "
                    f"videos, such as {min(shared)!r}, so {name} scores will be too high"
                )

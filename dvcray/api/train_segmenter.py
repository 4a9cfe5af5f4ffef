"""Trains the segmenter of a run whose config holds that model's config."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from functools import reduce
from typing import Any

from dvcray.config.files import apply_overrides, merge, parents_of, read_config
from dvcray.config.validation import validate
from dvcray.errors import InputError
from dvcray.training.config import RunConfig

log = logging.getLogger(__name__)


def with_trained_segmenter(
    values: dict[str, Any], source: str, train: Callable[[RunConfig], str]
) -> dict[str, Any]:
    """Swaps a config under `segmenter` for the URI that `train` gives. A parent brings its own."""
    if not isinstance(own := values.get("segmenter"), dict):
        return values
    values = values | {"segmenter": None}
    run = validate(RunConfig, {k: v for k, v in values.items() if k != "sweep"}, source)
    if run.init_from:
        return values
    if not run.spec.reads_frames:
        raise InputError(f"segmenter: a model of the kind {run.model.kind!r} finds its own events")
    if not run.data.train:
        raise InputError("data.train is not set: give data.train=ANNOTATIONS")
    # A name that cannot be loaded is better found now than after the segmenter has trained.
    run.spec.pinned()
    if run.data.videos:
        from dvcray.api.train_videos import with_table

        run = with_table(run)
    data = {f"data.{key}": value for key, value in asdict(run.data).items()}
    del data["data.min_word_count"], data["data.videos"]
    inherited = data | {"name": f"{run.name[:90]}-segmenter", "experiment": run.experiment}
    inherited |= {"seed": run.seed, "storage": run.storage}
    inherited |= {"trainer.device": run.trainer.device, "trainer.precision": run.trainer.precision}
    parent: dict[str, Any] = reduce(merge, map(read_config, parents_of(own, "segmenter")), {})
    rest = {key: value for key, value in own.items() if key != "extends"}
    segmenter = validate(
        RunConfig, merge(apply_overrides(parent, inherited), rest), f"{source}: segmenter"
    )
    log.info(f"First the segmenter, {segmenter.name}")
    uri = train(segmenter)
    log.info(f"The segmenter is {uri}. Now {run.name}")
    return apply_overrides(values, {"segmenter": uri, "data.features": run.data.features})

"""Lets an SGR run take over the phases that it has in common with a trained model."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from torch import Tensor

from dvcray.errors import InputError
from dvcray.models.folder import TrainedModel, TrainedTuner
from dvcray.models.seen import SeenVideos
from dvcray.models.sgr.config import SGRConfig
from dvcray.training.checkpoints import under
from dvcray.training.splits import Splits


@dataclass(frozen=True)
class HeadStart:
    phases: tuple[str, ...]
    """Those that need no training."""
    weights: Mapping[str, Tensor]
    """What those phases trained."""
    digest: str
    seen: SeenVideos

    @classmethod
    def of(
        cls,
        model: TrainedModel,
        seen: SeenVideos,
        config: SGRConfig,
        splits: Splits,
        tuner: TrainedTuner | None,
    ) -> Self:
        theirs, weights = model.card.model, model.captioner.state_dict()
        place = f"start_from: the model {model.card.name!r}"
        if not isinstance(theirs, SGRConfig):
            raise InputError(f"{place} is not an SGR model")
        model.card.features.require_match(splits.table.spec, str(splits.table.location))
        if model.card.vocabulary != splits.vocabulary.words:
            raise InputError(f"{place} has another vocabulary; give it the same training labels")
        if not _are_equal(under("tuner.network.", weights), tuner):
            raise InputError(f"{place} and this run do not have the same tuner")
        sketches = (dataclasses.asdict(each.through("sketch")) for each in (theirs, config))
        if difference := next(_differences("model", *sketches), None):
            raise InputError(f"{place} has {difference}")

        phases: tuple[str, ...] = ("sketch", "refine")
        if theirs.reinforce.epochs or theirs.through("refine") != config.through("refine"):
            phases = ("sketch",)
            weights = {k: v for k, v in weights.items() if not k.startswith("refiner.")}
        if not any(count for name, count in config.later_epochs.items() if name not in phases):
            raise InputError(f"{place} has already had every phase of this run")
        return cls(phases, weights, model.digest, seen)


def _are_equal(weights: Mapping[str, Tensor], tuner: TrainedTuner | None) -> bool:
    own = tuner.network.state_dict() if tuner else {}
    return own.keys() == weights.keys() and all(own[key].equal(weights[key]) for key in own)


def _differences(key: str, theirs: Any, ours: Any) -> Iterator[str]:
    if isinstance(theirs, dict):
        for name in theirs:
            yield from _differences(f"{key}.{name}", theirs[name], ours[name])
    elif theirs != ours:
        yield f"{key}={theirs}, and this run has {ours}"

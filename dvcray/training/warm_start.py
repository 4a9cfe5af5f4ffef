"""Lets a run take over the phases that it has in common with a trained model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from torch import Tensor

from dvcray.errors import InputError
from dvcray.models.capabilities import Staged
from dvcray.models.folder import TrainedModel, TrainedTuner
from dvcray.models.seen import SeenVideos
from dvcray.models.weights import under
from dvcray.training.config import RunConfig
from dvcray.training.splits import Splits


@dataclass(frozen=True)
class WarmStart:
    phases: tuple[str, ...]
    """The phases that need no training."""
    weights: Mapping[str, Tensor]
    """What those phases trained."""
    digest: str
    seen: SeenVideos

    @classmethod
    def of(
        cls,
        model: TrainedModel,
        seen: SeenVideos,
        config: RunConfig,
        splits: Splits,
        tuner: TrainedTuner | None,
    ) -> Self:
        """Checks that the model fits this run, and keeps what their shared phases trained."""
        weights, place = model.captioner.state_dict(), f"start_from: the model {model.card.name!r}"
        assert isinstance(config.spec, Staged)
        try:
            phases, shared = config.spec.shared_phases(model.card.model, weights)
        except ValueError as error:
            raise InputError(f"{place} {error}") from None
        model.card.features.require_match(splits.table.spec, str(splits.table.location))
        if model.card.vocabulary != splits.vocabulary.words:
            raise InputError(f"{place} has another vocabulary; give it the same training labels")
        if not _are_equal(under("tuner.network.", weights), tuner):
            raise InputError(f"{place} and this run do not have the same tuner")
        epochs = config.spec.epochs(config.trainer.epochs)
        if not any(count for name, count in epochs.items() if name not in phases):
            raise InputError(f"{place} has already had every phase of this run")
        return cls(phases, shared, model.digest, seen)


def _are_equal(weights: Mapping[str, Tensor], tuner: TrainedTuner | None) -> bool:
    own = tuner.network.state_dict() if tuner else {}
    return own.keys() == weights.keys() and all(own[key].equal(weights[key]) for key in own)

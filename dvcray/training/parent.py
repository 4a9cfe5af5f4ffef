"""A trained model that a run continues on new labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from dvcray.errors import InputError
from dvcray.models.capabilities import ChecksParent
from dvcray.models.card import ModelCard
from dvcray.models.domain import TrainingDomain
from dvcray.models.folder import (
    SEGMENTER_FOLDER,
    TrainedTuner,
    load_model,
    load_tuner,
    tuner_inside,
)
from dvcray.models.seen import SeenVideos
from dvcray.models.spec import ModelInputs, ModelSpec
from dvcray.storage.location import Location
from dvcray.text.vocabulary import Vocabulary
from dvcray.training.config import RunConfig
from dvcray.training.segmenter import SegmenterModel


@dataclass(frozen=True)
class Parent:
    card: ModelCard
    weights: Mapping[str, Tensor]
    digest: str
    seen: SeenVideos
    """It includes all that its own ancestors saw."""
    domain: TrainingDomain | None
    segmenter: SegmenterModel | None

    @classmethod
    def read(cls, folder: Location, config: RunConfig) -> Self:
        card = ModelCard.read(folder)
        try:
            if card.model.kind != config.model.kind:
                raise ValueError(f"is of the kind {card.model.kind!r}, not {config.model.kind!r}")
            if isinstance(config.spec, ChecksParent):
                config.spec.require_continuable(card.model)
        except ValueError as error:
            raise _refusal(card, error) from None
        network: nn.Module
        if card.spec.writes_captions:
            network, digest = (model := load_model(folder)).captioner, model.digest
        else:
            network, digest = (tuner := load_tuner(folder)).network, tuner.digest
        segmenter = SegmenterModel.read(folder / SEGMENTER_FOLDER) if card.has_segmenter else None
        seen, domain = SeenVideos.read(folder), TrainingDomain.read(folder)
        return cls(card, network.state_dict(), digest, seen, domain, segmenter)

    @property
    def tuner(self) -> TrainedTuner | None:
        return tuner_inside(self.card, self.weights, self.seen, self.digest)

    def vocabulary_with(self, words: tuple[str, ...]) -> Vocabulary:
        """Known words keep their ids, and new ones follow."""
        return Vocabulary([*dict.fromkeys([*self.card.vocabulary, *words])])

    def build(self, spec: ModelSpec[Any], inputs: ModelInputs) -> nn.Module:
        """Makes the run's model with the parent's weights."""
        model = spec.build(inputs)
        own, weights = model.state_dict(), dict(self.weights)
        sizes = len(Vocabulary(self.card.vocabulary)), len(inputs.vocabulary)
        try:
            if odd := sorted(own.keys() ^ weights.keys()):
                raise ValueError(f"{'lacks' if odd[0] in own else 'has'} {odd[0]}, unlike this run")
            for name, tensor in own.items():
                if tensor.shape != weights[name].shape and not name.endswith("_extra_state"):
                    with torch.no_grad():
                        weights[name] = spec.grown(name, weights[name], tensor, *sizes)
        except ValueError as error:
            raise _refusal(self.card, f"{error}; give the run its `model` settings") from None
        model.load_state_dict(weights)
        return model


def _refusal(card: ModelCard, cause: object) -> InputError:
    return InputError(f"init_from: the model {card.name!r} {cause}")

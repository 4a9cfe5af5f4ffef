"""PDVC as a kind of model."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dvcray.events import Event
from dvcray.models.capabilities import Compiles, TakesTuner
from dvcray.models.pdvc.config import PDVCConfig
from dvcray.models.pdvc.limits import limits_reached
from dvcray.models.spec import ModelInputs, ModelSpec, TrainingSetup
from dvcray.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from dvcray.models.interface import Phase
    from dvcray.models.pdvc.matched import MatchedLoss
    from dvcray.models.pdvc.model import PDVC


class PDVCSpec(ModelSpec[PDVCConfig], TakesTuner, Compiles):
    config_class = PDVCConfig

    @property
    def needs_segments(self) -> bool:
        return self.config.given_segments

    def extra_losses(self) -> Mapping[str, tuple[float, MatchedLoss]]:
        """A subclass adds losses here: by name, a weight and a function of `MatchedQueries`."""
        return {}

    def build(self, inputs: ModelInputs) -> PDVC:
        from dvcray.models.pdvc.model import PDVC

        return PDVC(
            self.config,
            inputs.features.width,
            inputs.nonempty_vocabulary,
            inputs.tuner,
            inputs.masked,
        )

    def phases(self, model: PDVC, setup: TrainingSetup) -> list[Phase[Any]]:
        from dvcray.models.pdvc.phase import PDVCPhase

        return [PDVCPhase(model, setup.num_epochs, setup.optimizer, self.extra_losses())]

    def limits(self, videos: Collection[Sequence[Event]], vocabulary: Vocabulary) -> Iterator[str]:
        return limits_reached(self.config, videos, vocabulary)

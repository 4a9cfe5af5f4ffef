"""`ModelSpec`: all that the rest of dvcray knows of a kind of model. It imports no torch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import numpy as np
import numpy.typing as npt

from dvcray.config.settings import Settings
from dvcray.errors import InputError
from dvcray.events import Event
from dvcray.features.spec import FeatureSpec
from dvcray.models.evaluator import Evaluator
from dvcray.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from torch import Tensor, nn

    from dvcray.features.frame_cache import FrameCache
    from dvcray.models.interface import Grounder, Phase
    from dvcray.models.optimizer import OptimizerConfig
    from dvcray.models.tuner.network import TunerNetwork

Reward = Callable[[Sequence[str], Sequence[str]], npt.NDArray[np.float64]]
"""Scores each text against the reference in the same place."""
SetReward = Callable[[Sequence[str], Sequence[str], npt.NDArray[np.int64]], npt.NDArray[np.float64]]
"""The same, for texts in numbered sets whose references weigh the words."""


@dataclass(frozen=True)
class ModelConfig(Settings):
    """The `model` section of a config. A subclass gives `kind` its own name as the default."""

    kind: str


@dataclass(frozen=True)
class ModelInputs:
    """What a model is built for, both before training and when it is loaded."""

    features: FeatureSpec
    vocabulary: Vocabulary
    """The words of the training sentences. A model is free to ignore them."""
    tuner: TunerNetwork | None = None
    """A trained tuner to keep, frozen, ahead of the model. Only a spec that `takes_tuner`."""
    folder: Path | None = None
    """The model's folder when it is loaded, for what `ModelSpec.bundle` put there."""

    @property
    def masked(self) -> FeatureSpec | None:
        """The features' spec, if they end with masks that no tuner has mixed in."""
        return self.features if self.features.has_masks and not self.tuner else None

    @property
    def nonempty_vocabulary(self) -> Vocabulary:
        if not self.vocabulary.words:
            raise InputError("the vocabulary is empty: no training word is frequent enough")
        return self.vocabulary


@dataclass(frozen=True)
class TrainingSetup:
    """What a run hands to a model's phases."""

    num_epochs: int
    """The value of `trainer.epochs`."""
    optimizer: OptimizerConfig
    reward: Reward
    """Sentence-level METEOR, for policy gradient."""
    sentence_embeddings: Mapping[str, npt.NDArray[np.float16]]
    """Every labelled sentence's vector, if the spec names a `text_encoder`."""
    frame_cache: FrameCache | None = None
    """Every event's encoded frames, if the spec names a `frame_encoder`."""
    found_events: Mapping[str, tuple[Event, ...]] = field(default_factory=dict)
    """The spans that such a model describes in each held-out video."""
    has_segmenter: bool = False
    """Whether a trained model found those."""
    cider: SetReward | None = None
    """CIDEr as the challenge computes it, with each video as a set."""


C = TypeVar("C", bound=ModelConfig)


class ModelSpec(ABC, Generic[C]):
    """A kind of model, bound to one config.

    A new kind sets `config_class` and writes `build` and `phases`. The other members have defaults
    that suit a captioner with one phase of training.
    """

    config_class: ClassVar[type[ModelConfig]]
    writes_captions: ClassVar[bool] = True
    """False for a tuner, which turns features into features."""
    needs_training: ClassVar[bool] = True
    """False for a kind whose config alone makes a model."""
    reads_frames: ClassVar[bool] = False
    """Whether `build` makes a `FrameCaptioner`, which can take another model's spans."""
    takes_tuner: ClassVar[bool] = False
    """Whether `build` puts `ModelInputs.tuner` ahead of the model."""
    takes_warm_start: ClassVar[bool] = False
    """Whether `start_from` applies, through `shared_phases`."""
    compiles: ClassVar[bool] = False
    """Whether its phases' `compile` is worth calling, as `trainer.compile` does."""
    needs_whole_batch: ClassVar[bool] = False
    """Whether a step's videos interact, which rules out gradient accumulation."""
    extra_scores: ClassVar[tuple[str, ...]] = ()
    """The names that `evaluator` adds to the caption metrics."""
    default_selection: ClassVar[str] = "meteor+soda_c"
    """The sum of scores that picks a run's best checkpoint."""
    default_ranking: ClassVar[str] = "meteor+soda_c"
    """The sum of scores that ranks a sweep's trials."""

    def __init__(self, config: C) -> None:
        self.config = config

    @abstractmethod
    def build(self, inputs: ModelInputs) -> nn.Module:
        """Makes the model with fresh weights: a `Captioner`, if it writes captions."""

    @abstractmethod
    def phases(self, model: Any, setup: TrainingSetup) -> list[Phase[Any]]:
        """Makes the phases that train the result of `for_training`, named as in `epochs`."""

    def epochs(self, num_epochs: int) -> dict[str, int]:
        """Gives each phase's name and number of epochs, for this value of `trainer.epochs`."""
        return {self.config.kind: num_epochs}

    @property
    def has_several_phases(self) -> bool:
        """Whether logs tell phases apart by name."""
        return list(self.epochs(1)) != [self.config.kind]

    @property
    def needs_segments(self) -> bool:
        """Whether the model only describes given spans, and cannot find events."""
        return False

    @property
    def needs_speech(self) -> bool:
        """Whether a table that is made for the model from videos gets their speech."""
        return False

    @property
    def needs_pixels(self) -> bool:
        """Whether such a table gets features of their frames."""
        return True

    @property
    def text_encoder(self) -> str | None:
        """Names the encoder whose sentence embeddings training needs, if any."""
        return None

    @property
    def needs_device(self) -> bool:
        """False where the work is done elsewhere, so that no GPU need be reserved."""
        return True

    @property
    def local_folders(self) -> list[str]:
        """Lists the folders of pretrained weights that every node must see."""
        return []

    @property
    def frame_encoder(self) -> str | None:
        """Identifies the frozen network whose encodings of frames training needs, if any."""
        return None

    def pinned(self) -> C:
        """Gives the config with each pretrained model's name fixed to the weights of today."""
        return self.config

    def require_trusted(self) -> None:
        """Refuses a stored model that would do what its user has not asked for."""
        return

    def bundle(self, folder: Path) -> None:
        """Saves the pretrained networks that the model names in its folder."""
        return

    def export(self, model: Any, folder: Path) -> None:
        """Adds files that other tools read to a trained model's folder."""
        return

    def require_continuable(self, parent: ModelConfig) -> None:
        """Raises ValueError, worded to follow its name, if a parent of this kind does not suit."""
        return

    def grown(self, name: str, old: Tensor, new: Tensor, num_old_ids: int, num_ids: int) -> Tensor:
        """Fits a parent's tensor to a larger vocabulary, whose new ids follow the old ones.

        By default, new words start as the mean of the others, along the one dimension that has
        grown by their number. It raises ValueError for any other change of shape.
        """
        growth = [ours - theirs for ours, theirs in zip(new.shape, old.shape, strict=False)]
        if old.ndim != new.ndim or [each for each in growth if each] != [num_ids - num_old_ids]:
            raise ValueError(f"has {name} of shape {[*old.shape]}, and this run {[*new.shape]}")
        axis = growth.index(num_ids - num_old_ids)
        words, rest = old.tensor_split([num_old_ids], axis)
        grown = new.clone()
        parts = grown.tensor_split([num_old_ids, num_ids], axis)
        for part, value in zip(parts, (words, words.mean(axis, keepdim=True), rest), strict=True):
            part.copy_(value)
        return grown

    def for_training(self, model: Any, setup: TrainingSetup) -> nn.Module:
        """Adds any parts that only training needs. Checkpoints hold the result's weights."""
        whole: nn.Module = model
        return whole

    def stopped_at(self, phase: str, stopping_point: str) -> C:
        """Gives the config of the model that a run chose among its `Phase.stopping_points`."""
        return self.config

    def stored_weights(self, weights: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """Picks, from a checkpoint's weights, those of the model that `build` makes."""
        return weights

    def evaluator(self, captions: Evaluator, events: Mapping[str, tuple[Event, ...]]) -> Evaluator:
        """Makes what scores the results of `Phase.validate` on one held-out split.

        `captions` gives the caption metrics of events, and `events` are the split's mended labels.
        """
        return captions

    def limits(self, videos: Collection[Sequence[Event]], vocabulary: Vocabulary) -> Iterator[str]:
        """Warns of each setting that keeps the model from learning all of these training labels."""
        return iter(())

    def epoch_summary(self, metrics: Mapping[str, float]) -> list[str]:
        """Gives words to add to an epoch's line in the log."""
        return []

    def shared_phases(
        self, other: ModelConfig, weights: Mapping[str, Tensor]
    ) -> tuple[tuple[str, ...], Mapping[str, Tensor]]:
        """Finds the phases that a trained model has in common with this one, and their weights.

        Raises ValueError with the cause, worded to follow the other model's name.
        """
        raise ValueError("has no phases that this run can take over")

    def grounder(self, model: Any) -> Grounder | None:
        """Makes what finds a user's sentences in a video, if this kind can."""
        return None

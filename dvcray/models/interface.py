"""What the training loop and the inference commands ask of a model."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor, nn

from dvcray.events import Event
from dvcray.features.record import VideoFeatures
from dvcray.models.layers import Frozen
from dvcray.models.optimizer import OptimizerConfig


@dataclass(frozen=True)
class Example:
    video: VideoFeatures
    events: tuple[Event, ...] = ()
    """In order of start, within `video.duration_seconds`. There may be none."""

    def span_of(self, event: Event) -> tuple[float, float]:
        """Its start and end, kept within the video."""
        start = min(max(event.start_seconds, 0.0), self.video.duration_seconds)
        return start, min(max(event.end_seconds, start), self.video.duration_seconds)


@dataclass(frozen=True)
class Findings:
    """What a model that works in stages, and can ground sentences, makes of a held-out video."""

    events: Sequence[Event]
    earlier: Mapping[str, Sequence[Event]]
    """Its events had it stopped sooner, by the name of the stop."""
    grounded: Sequence[Event]
    """Where it puts the sentences of the example's own events."""


Reward = Callable[[Sequence[str], Sequence[str]], npt.NDArray[np.float64]]
"""How well each text matches the reference in the same place."""


@dataclass(frozen=True)
class Batch:
    """Subclasses add fields. Tensors and nested batches move; all else stays on the host."""

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        changed: dict[str, Any] = {}
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if isinstance(value, Tensor):
                changed[field.name] = change(value)
            elif isinstance(value, Batch):
                changed[field.name] = value.map(change)
        return dataclasses.replace(self, **changed)

    def to(self, device: torch.device) -> Self:
        return self.map(lambda tensor: tensor.to(device, non_blocking=True))


B = TypeVar("B", bound=Batch)


class Phase(nn.Module, ABC, Generic[B]):
    """One stretch of training. A run is a list of phases over one model.

    The loop wraps the phase in DDP, so the model is one of its submodules, and each trainable
    parameter takes part in every `forward`, even for a batch with no events.
    """

    measures: tuple[str, ...] = ()
    """Figures that `forward` sums and `count_targets` counts like losses, only to be logged."""

    def __init__(
        self,
        name: str,
        num_epochs: int,
        optimizer: OptimizerConfig,
        loss_weights: Mapping[str, float],
    ) -> None:
        super().__init__()
        self.name = name
        self.num_epochs = num_epochs
        self.optimizer = optimizer
        self.loss_weights = loss_weights
        self.progress = 0.0
        """The share of the phase's steps that are done. The loop keeps it."""

    def trainable_parameters(self) -> list[nn.Parameter]:
        """The loop freezes all others for the length of the phase."""
        frozen = [module for module in self.modules() if isinstance(module, Frozen)]
        fixed = {parameter for module in frozen for parameter in module.parameters()}
        return [parameter for parameter in self.parameters() if parameter not in fixed]

    def begin(self) -> None:
        """Sets weights before the first epoch. A run that resumes later does not call it."""

    def prepare(self, examples: Iterable[Example]) -> None:
        """One-off work on the training examples, which are read only if this iterates them."""

    @abstractmethod
    def collate(self, examples: Sequence[Example], randoms: Sequence[np.random.Generator]) -> B:
        """A batch on the host. Each example has a generator that is the same on any worker."""

    def stand_in(self, batch: B) -> B:
        """What a worker with no videos in a step runs. Its losses will count for nothing."""
        return batch

    @abstractmethod
    def count_targets(self, batch: B) -> dict[str, float]:
        """For each loss, how many things it sums over: videos or events, say."""

    @abstractmethod
    def forward(self, batch: B) -> dict[str, Tensor]:
        """Each loss, summed over the batch. The loop divides by the count over all workers."""

    @abstractmethod
    def validate(self, examples: Sequence[Example]) -> Sequence[Any]:
        """One result for each video, which the run's judge turns into statistics."""


class Captioner(nn.Module, ABC):
    """A model that finds events and describes them."""

    @property
    @abstractmethod
    def needs_segments(self) -> bool:
        """Whether it can only describe segments that it is given."""

    @abstractmethod
    def phases(
        self, num_epochs: int, optimizer: OptimizerConfig, reward: Reward
    ) -> list[Phase[Any]]: ...

    @abstractmethod
    def caption(self, videos: Sequence[VideoFeatures]) -> list[list[Event]]:
        """Each video's events, in order of start."""

    @abstractmethod
    def caption_segments(self, examples: Sequence[Example]) -> list[list[Event]]:
        """The examples' events in their own order, each with a new sentence."""

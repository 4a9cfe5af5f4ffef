"""A whole new kind: it tags each frame with a sentence, and a run of equal tags is an event."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import dvcray

_UNLABELLED = -1


@dataclass(frozen=True)
class TaggerConfig(dvcray.ModelConfig):
    kind: str = "tagger"
    num_frames: int = field(default=32, metadata={"gt": 0})
    width: int = field(default=128, metadata={"gt": 0})
    max_words: int = field(default=12, metadata={"gt": 0})


class Tagger(dvcray.Captioner):
    def __init__(self, config: TaggerConfig, inputs: dvcray.ModelInputs) -> None:
        super().__init__()
        self.config, self.vocabulary = config, inputs.vocabulary
        self.layers = nn.Sequential(
            nn.Linear(inputs.features.width, config.width),
            nn.GELU(),
            nn.Linear(config.width, config.max_words * len(self.vocabulary)),
        )

    def forward(self, features: Tensor) -> Tensor:
        """Maps (..., feature width) frames to (..., max_words, ids) logits."""
        return self.layers(features.float()).unflatten(-1, (self.config.max_words, -1))

    def find_events(self, videos: Sequence[dvcray.VideoFeatures]) -> list[list[dvcray.Event]]:
        return [self._runs_of_equal_tags(video) for video in videos]

    def describe(self, examples: Sequence[dvcray.Example]) -> list[list[dvcray.Event]]:
        described = []
        for example in examples:
            logits, events = self._logits(example.video), []
            for event in example.events:
                words = logits[self.frames_of(example, event)].mean(0).argmax(-1).tolist()
                events.append(dvcray.Event(*example.span_of(event), self.vocabulary.decode(words)))
            described.append(events)
        return described

    def frames_of(self, example: dvcray.Example, event: dvcray.Event) -> slice:
        """Gives the frames that an event covers: at least one."""
        rate = self.config.num_frames / example.video.duration_seconds
        first, after = (round(seconds * rate) for seconds in example.span_of(event))
        first = min(first, self.config.num_frames - 1)
        return slice(first, max(after, first + 1))

    def _runs_of_equal_tags(self, video: dvcray.VideoFeatures) -> list[dvcray.Event]:
        tags = map(self.vocabulary.decode, self._logits(video).argmax(-1).tolist())
        edges = np.cumsum([0, *(len(list(run)) for _, run in groupby(tags))])
        seconds = (edges * video.duration_seconds / self.config.num_frames).tolist()
        return [dvcray.Event(start, end, "") for start, end in pairwise(seconds)]

    def _logits(self, video: dvcray.VideoFeatures) -> Tensor:
        device = next(self.parameters()).device
        return self(torch.tensor(video.resampled(self.config.num_frames), device=device))


@dataclass(frozen=True)
class TaggerBatch(dvcray.Batch):
    features: Tensor
    """(videos, frames, feature width)"""
    words: Tensor
    """(videos, frames, max_words) ids. The id 0 ends a sentence, and pads it."""


class TaggerPhase(dvcray.Phase[TaggerBatch]):
    def __init__(self, model: Tagger, setup: dvcray.TrainingSetup) -> None:
        super().__init__(model.config.kind, setup.num_epochs, setup.optimizer, {"words": 1.0})
        self.model = model

    def collate(
        self, examples: Sequence[dvcray.Example], randoms: Sequence[np.random.Generator]
    ) -> TaggerBatch:
        config = self.model.config
        words = np.full((len(examples), config.num_frames, config.max_words), _UNLABELLED)
        for rows, example in zip(words, examples, strict=True):
            for event in example.events:
                ids = self.model.vocabulary.encode(event.sentence) + [0] * config.max_words
                rows[self.model.frames_of(example, event)] = ids[: config.max_words]
        features = np.stack([example.video.resampled(config.num_frames) for example in examples])
        return TaggerBatch(torch.from_numpy(features), torch.from_numpy(words))

    def count_targets(self, batch: TaggerBatch) -> dict[str, float]:
        return {"words": float((batch.words != _UNLABELLED).sum())}

    def forward(self, batch: TaggerBatch) -> dict[str, Tensor]:
        logits, targets = self.model(batch.features).flatten(0, 2), batch.words.flatten()
        loss = functional.cross_entropy(logits, targets, ignore_index=_UNLABELLED, reduction="sum")
        return {"words": loss}

    def validate(self, examples: Sequence[dvcray.Example]) -> list[list[dvcray.Event]]:
        return self.model.caption([example.video for example in examples])


class TaggerSpec(dvcray.ModelSpec[TaggerConfig]):
    config_class = TaggerConfig

    def build(self, inputs: dvcray.ModelInputs) -> Tagger:
        return Tagger(self.config, inputs)

    def phases(self, model: Tagger, setup: dvcray.TrainingSetup) -> list[dvcray.Phase]:
        return [TaggerPhase(model, setup)]

    def grown(self, name: str, old: Tensor, new: Tensor, num_old_ids: int, num_ids: int) -> Tensor:
        """For `init_from`. The last layer holds the vocabulary once for each word."""
        old, new = (each.unflatten(0, (self.config.max_words, -1)) for each in (old, new))
        return super().grown(name, old, new, num_old_ids, num_ids).flatten(0, 1)

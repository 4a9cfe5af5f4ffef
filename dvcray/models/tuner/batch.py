"""Examples as tensors: features, and the targets that pair some of their frames with a text."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from dvcray.models.interface import Batch, Example
from dvcray.models.tuner.config import Level

Embeddings = Mapping[str, npt.NDArray[np.float16]]
"""Each sentence's vector, by its text."""


@dataclass(frozen=True)
class Targets(Batch):
    texts: Tensor
    """(targets, text_width)"""
    keys: Tensor
    """(targets,) equal for targets of the same text, which are not each other's negatives."""
    rows: Tensor
    """(members,) frames, numbered through the whole batch."""
    owners: Tensor
    """(members,) the target that each belongs to."""

    @classmethod
    def collate(
        cls, examples: Sequence[Example], level: Level, num_frames: int, embeddings: Embeddings
    ) -> Self:
        frames, sentences = [], []
        for number, example in enumerate(examples):
            for own_frames, own_sentences in _targets(example, level, num_frames):
                frames.append(own_frames + number * num_frames)
                sentences.append(own_sentences)
        texts = np.empty((len(sentences), text_width(embeddings)), np.float32)
        for text, own in zip(texts, sentences, strict=True):
            np.mean([embeddings[sentence] for sentence in own], 0, np.float32, out=text)
        return cls(
            torch.from_numpy(texts),
            torch.tensor([_key(own) for own in sentences], dtype=torch.int64),
            torch.from_numpy(np.concatenate([np.empty(0, np.int64), *frames])),
            torch.from_numpy(np.arange(len(frames)).repeat([len(each) for each in frames])),
        )


@dataclass(frozen=True)
class TunerBatch(Batch):
    features: Tensor
    """(videos, frames, width), in half precision until they reach the device."""
    video: Targets
    event: Targets

    @classmethod
    def collate(cls, examples: Sequence[Example], num_frames: int, embeddings: Embeddings) -> Self:
        return cls(
            torch.from_numpy(np.stack([each.video.resampled(num_frames) for each in examples])),
            Targets.collate(examples, "video", num_frames, embeddings),
            Targets.collate(examples, "event", num_frames, embeddings),
        )

    def targets(self, level: Level) -> Targets:
        return self.video if level == "video" else self.event


def text_width(embeddings: Embeddings) -> int:
    return len(next(iter(embeddings.values())))


def _targets(
    example: Example, level: Level, num_frames: int
) -> Iterator[tuple[npt.NDArray[np.int64], list[str]]]:
    """Gives each target's frames and sentences. An event between two frames gets the nearer."""
    if level == "event":
        centres = (np.arange(num_frames) + 0.5) * example.video.duration_seconds / num_frames
        for event in example.events:
            distances = np.abs(centres - (event.start_seconds + event.end_seconds) / 2)
            reach = max((event.end_seconds - event.start_seconds) / 2, distances.min())
            yield np.flatnonzero(distances <= reach), [event.sentence]
    elif example.events:
        yield np.arange(num_frames), [event.sentence for event in example.events]


def _key(sentences: Sequence[str]) -> int:
    digest = hashlib.blake2b(repr(sorted(sentences)).encode(), digest_size=7).digest()
    return int.from_bytes(digest)

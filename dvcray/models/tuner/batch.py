"""Examples as tensors: features, and the stretches of them that should match a text."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from dvcray.events import Event
from dvcray.models.interface import Batch, Example
from dvcray.models.tuner.config import Level

Embeddings = Mapping[str, npt.NDArray[np.float16]]
"""Each sentence's vector, by its text."""


class _Stretch(NamedTuple):
    frames: npt.NDArray[np.int64]
    sentences: list[str]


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
        stretches = [
            _Stretch(frames + number * num_frames, sentences)
            for number, example in enumerate(examples)
            for frames, sentences in _stretches(example, level, num_frames)
        ]
        texts = np.empty((len(stretches), text_width(embeddings)), np.float32)
        for text, stretch in zip(texts, stretches, strict=True):
            np.mean([embeddings[each] for each in stretch.sentences], 0, np.float32, out=text)
        frames = [stretch.frames for stretch in stretches]
        return cls(
            torch.from_numpy(texts),
            torch.tensor([_key(stretch.sentences) for stretch in stretches], dtype=torch.int64),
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


def _stretches(example: Example, level: Level, num_frames: int) -> list[_Stretch]:
    if level == "video":
        sentences = [event.sentence for event in example.events]
        return [_Stretch(np.arange(num_frames), sentences)] if sentences else []
    centres = (np.arange(num_frames) + 0.5) * example.video.duration_seconds / num_frames
    return [_Stretch(_frames_in(event, centres), [event.sentence]) for event in example.events]


def _frames_in(event: Event, centres_seconds: npt.NDArray[np.float64]) -> npt.NDArray[np.int64]:
    """An event that lies between two frames gets the nearer."""
    distances = np.abs(centres_seconds - (event.start_seconds + event.end_seconds) / 2)
    reach = max((event.end_seconds - event.start_seconds) / 2, distances.min())
    return np.flatnonzero(distances <= reach)


def _key(sentences: Sequence[str]) -> int:
    digest = hashlib.blake2b(repr(sorted(sentences)).encode(), digest_size=7).digest()
    return int.from_bytes(digest)

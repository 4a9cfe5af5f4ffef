"""Sentences and paragraphs as tokens.

A paragraph is `BOUNDARY w w BOUNDARY w w w BOUNDARY END`, where END is the token after the
vocabulary's last. A sentence's states are those whose inputs are its opening boundary and words.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dvcray.models.interface import Batch
from dvcray.models.sgr.attention import Padded
from dvcray.models.sgr.decoder import Decoder
from dvcray.text.vocabulary import BOUNDARY

Sentence = tuple[int, ...]
"""Word ids, with no boundary."""
Paragraph = Sequence[Sentence]


@dataclass(frozen=True)
class Texts(Batch):
    """Padded inputs and targets for teacher forcing. There may be no rows."""

    inputs: Tensor
    """(rows, length), padded with BOUNDARY, like the targets."""
    targets: Tensor
    mask: Tensor
    """(rows, length), false on padding."""

    @classmethod
    def collate(cls, rows: Sequence[Sequence[int]]) -> Self:
        """Pads each row's targets, and shifts them into inputs."""
        lengths = np.array([len(row) for row in rows], dtype=np.int64)
        tokens = np.full((len(rows), lengths.max(initial=1) + 1), BOUNDARY, dtype=np.int64)
        for slots, row in zip(tokens, rows, strict=True):
            slots[1 : len(row) + 1] = row
        mask = np.arange(tokens.shape[1] - 1) < lengths[:, None]
        return cls(*map(torch.tensor, (tokens[:, :-1], tokens[:, 1:], mask)))

    @classmethod
    def of_sentences(cls, sentences: Sequence[Sentence]) -> Self:
        return cls.collate([(*sentence, BOUNDARY) for sentence in sentences])

    def loss(self, decoder: Decoder, states: Tensor, smoothing: float) -> Tensor:
        """Equation 6, summed over all tokens."""
        logits, targets = decoder.logits(states[self.mask]), self.targets[self.mask]
        return functional.cross_entropy(logits, targets, reduction="sum", label_smoothing=smoothing)


@dataclass(frozen=True)
class Paragraphs(Batch):
    texts: Texts
    videos: Tensor
    """(sentences,) the paragraph that each is in."""
    places: Tensor
    """(sentences, length) where its states are in that paragraph."""
    mask: Tensor
    """(sentences, length), false on padding."""

    @classmethod
    def collate(cls, paragraphs: Sequence[Paragraph], end_token: int) -> Self:
        rows, spans = [], []
        for video, paragraph in enumerate(paragraphs):
            row: list[int] = []
            for sentence in paragraph:
                spans.append((video, len(row), len(row) + len(sentence)))
                row += (*sentence, BOUNDARY)
            rows.append([*row, end_token])
        videos, firsts, lasts = np.array(spans, dtype=np.int64).reshape(-1, 3).T
        places = firsts[:, None] + np.arange((lasts - firsts).max(initial=0) + 1)
        mask = places <= lasts[:, None]
        return cls(Texts.collate(rows), *map(torch.tensor, (videos, places * mask, mask)))

    def sentences(self, states: Tensor) -> Padded:
        """Slices each sentence out of the paragraphs' (videos, length, width) states."""
        return slices(states, self.videos, self.places, self.mask)


def slices(states: Tensor, rows: Tensor, places: Tensor, mask: Tensor) -> Padded:
    """The states at (n, length) places in (n,) rows."""
    flat = (rows[:, None] * states.shape[1] + places).flatten()
    taken = states.flatten(0, 1).index_select(0, flat)
    return Padded(taken.view(*places.shape, states.shape[2]), mask)

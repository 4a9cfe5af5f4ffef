"""Sentences that have been grounded, and what the refining decoder reads of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor

from dvcray.events import Event
from dvcray.models.sgr.attention import Padded
from dvcray.models.sgr.decoder import SENTENCE, VIDEO
from dvcray.models.sgr.paragraphs import Paragraph, slices
from dvcray.models.sgr.snippets import Grid, Indices


@dataclass(frozen=True)
class Placed:
    """Some videos' paragraphs. The tensors have a row for each sentence, video by video."""

    encoded: Padded
    grids: Sequence[Grid]
    paragraphs: Sequence[Paragraph]
    states: Padded
    """The sentences' states, from the paragraph decoder."""
    videos: Tensor
    spans: Tensor
    """First and last snippets."""
    confidences: Tensor

    def by_video(self) -> Iterator[tuple[Paragraph, Indices, Grid]]:
        spans = self.spans.cpu().split([len(paragraph) for paragraph in self.paragraphs])
        return zip(self.paragraphs, (own.numpy() for own in spans), self.grids, strict=True)

    def events(self, texts: Sequence[str]) -> list[list[Event]]:
        """Makes each video's events, given a text for each sentence in the paragraphs' order."""
        labels = zip(texts, self.confidences.tolist(), strict=True)
        return [
            [
                Event(start, end, text, confidence)
                for (start, end), (text, confidence) in zip(
                    grid.seconds(spans).tolist(), islice(labels, len(spans)), strict=True
                )
            ]
            for _, spans, grid in self.by_video()
        ]


def refiner_sources(
    encoded: Padded, sentences: Padded, videos: Tensor, spans: Tensor
) -> dict[str, Padded]:
    """Gives each sentence its own states, and its video cropped to its span."""
    firsts, lasts = spans[:, :1], spans[:, 1:]
    longest = int((lasts - firsts).max()) + 1 if len(spans) else 1
    places = firsts + torch.arange(longest, device=spans.device)
    mask = places <= lasts
    return {SENTENCE: sentences, VIDEO: slices(encoded.states, videos, places * mask, mask)}

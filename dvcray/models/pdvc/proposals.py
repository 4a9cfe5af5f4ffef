"""Scores every span between two frames, so that queries can start from the best ones."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from dvcray.models.ops.products import Float32Linear
from dvcray.models.pdvc.config import PDVCConfig
from dvcray.models.pdvc.spans import iou

_USELESS_IOU = 0.2
# The prior starts from this, as if from one more video, so that no span is ruled out.
_DEFAULT_FIT = 0.1
_USUAL_SECONDS = 8.0


class Proposals(NamedTuple):
    all_spans: Tensor
    """(spans, 2) centres and lengths."""
    all_logits: Tensor
    """(videos, spans) how well each fits some event."""
    logits: Tensor
    """(videos, queries) the same of the chosen spans, lowered where they overlap. No gradient."""
    spans: Tensor
    """(videos, queries, 2)"""
    states: Tensor
    """(videos, queries, proposals.width)"""
    is_distinct: Tensor
    """(videos, queries) false for a duplicate, which comes when good spans run out."""


def span_fits(spans: Tensor, true_spans: Tensor) -> Tensor:
    """(videos, spans) for (spans, 2) and (videos, slots, 2). Padding overlaps nothing.

    A fit rises from 0 to 1 with the span's IoU with the nearest event.
    """
    best = iou(spans[:, None], true_spans[:, None]).amax(-1)
    return ((best - _USELESS_IOU) / (1 - _USELESS_IOU)).clamp(min=0)


class Proposer(nn.Module):
    """A span is described by its first and last cells, what lies between them, and its place."""

    def __init__(self, config: PDVCConfig) -> None:
        super().__init__()
        self.num_frames, self.num_queries = config.num_frames, config.num_queries
        self.max_overlap = config.proposals.max_overlap
        width = config.proposals.width
        self.parts = Float32Linear(config.width, 4 * width)
        self.place = Float32Linear(5, width)
        self.output = Float32Linear(width, 1)
        nn.init.zeros_(self.output.bias)
        firsts, lasts = torch.triu_indices(config.num_frames, config.num_frames)
        spans = torch.stack([(firsts + lasts + 1) / 2, lasts + 1 - firsts], dim=1)
        self.firsts = nn.Buffer(firsts, persistent=False)
        self.lasts = nn.Buffer(lasts, persistent=False)
        self.spans = nn.Buffer(spans / config.num_frames, persistent=False)
        self.prior = nn.Buffer(torch.full((len(spans),), _DEFAULT_FIT).logit())

    def fit_prior(self, total_fits: Tensor, num_videos: int) -> None:
        """Sets each span's prior from its fits, summed over the training videos."""
        self.prior.copy_(((total_fits + _DEFAULT_FIT) / (num_videos + 1)).logit())

    def forward(self, memory: Tensor, durations_seconds: Tensor) -> Proposals:
        """Scores all spans from the finest level of the (videos, cells, width) memory."""
        states = self._describe(memory[:, : self.num_frames], durations_seconds)
        all_logits = self.output(states).squeeze(-1) + self.prior
        fits, chosen = self._soft_nms(all_logits.detach().sigmoid())
        logits = fits.logit(1e-6)
        states = states.gather(1, chosen[..., None].expand(-1, -1, states.shape[-1]))
        return Proposals(self.spans, all_logits, logits, self.spans[chosen], states, fits > 0)

    def _describe(self, cells: Tensor, durations_seconds: Tensor) -> Tensor:
        """(videos, spans, proposals.width). A sum notices one odd cell, which a mean dilutes."""
        width = self.output.in_features
        first, last, inner = self.parts(cells).split([width, width, 2 * width], dim=-1)
        running = functional.pad(inner.cumsum(1), (0, 0, 1, 0)) / self.num_frames
        inside = running.index_select(1, self.lasts + 1) - running.index_select(1, self.firsts)
        summed, averaged = inside.chunk(2, dim=-1)
        edges = first.index_select(1, self.firsts) + last.index_select(1, self.lasts)
        place = self.place(self._places(durations_seconds))
        return functional.relu(edges + 4 * summed + averaged / self.spans[:, 1:] + place)

    def _places(self, durations_seconds: Tensor) -> Tensor:
        """(videos, spans, 5). Events tend to last some seconds, however long their video is."""
        centres, lengths = self.spans.unbind(-1)
        seconds = (lengths * durations_seconds[:, None] / _USUAL_SECONDS).clamp(min=1e-3).log()
        parts = (2 * centres - 1, 2 * lengths - 1, lengths.log() + 1, seconds, seconds.abs())
        return torch.stack([part.expand_as(seconds) for part in parts], dim=-1)

    def _soft_nms(self, fits: Tensor) -> tuple[Tensor, Tensor]:
        """(videos, queries) fits and indices, best first: soft non-maximum suppression.

        Each pick lowers the others' scores by its own score times their IoU with it. So a confident
        pick suppresses its neighbours, and an uncertain one leaves room for a second guess.
        """
        picks = []
        for _ in range(self.num_queries):
            best, index = fits.max(dim=1, keepdim=True)
            picks.append((best, index))
            overlaps = iou(self.spans, self.spans[index])
            fits = fits * (1 - best * overlaps) * (overlaps <= self.max_overlap)
        best_fits, indices = (torch.cat(part, dim=1) for part in zip(*picks, strict=True))
        return best_fits, indices

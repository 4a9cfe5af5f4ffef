"""Scores every span between two frames, so that queries can start from the best ones."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from dvcray.models.pdvc.config import PDVCConfig
from dvcray.models.pdvc.spans import iou
from dvcray.models.precision import Float32Linear

_INITIAL_LOGIT = -2.0
_DUPLICATE_PENALTY = 10.0


class Proposals(NamedTuple):
    all_spans: Tensor
    """(spans, 2) centres and lengths."""
    all_logits: Tensor
    """(videos, spans) how well each fits some event."""
    logits: Tensor
    """(videos, queries) the same of the chosen spans, lowered for a duplicate. No gradient."""
    spans: Tensor
    """(videos, queries, 2)"""
    states: Tensor
    """(videos, queries, proposals.width)"""
    num_distinct: Tensor
    """(videos,) the queries before the first duplicate, which comes when good spans run out."""


class Proposer(nn.Module):
    """A span is described by its first and last cells, what lies between them, and its place."""

    def __init__(self, config: PDVCConfig) -> None:
        super().__init__()
        self.num_frames, self.num_queries = config.num_frames, config.num_queries
        self.max_overlap = config.proposals.max_overlap
        width = config.proposals.width
        self.parts = Float32Linear(config.width, 4 * width)
        self.place = Float32Linear(3, width)
        self.output = Float32Linear(width, 1)
        nn.init.constant_(self.output.bias, _INITIAL_LOGIT)
        firsts, lasts = torch.triu_indices(config.num_frames, config.num_frames)
        spans = torch.stack([(firsts + lasts + 1) / 2, lasts + 1 - firsts], dim=1)
        self.firsts = nn.Buffer(firsts, persistent=False)
        self.lasts = nn.Buffer(lasts, persistent=False)
        self.spans = nn.Buffer(spans / config.num_frames, persistent=False)

    def forward(self, memory: Tensor) -> Proposals:
        """From the (videos, cells, width) memory, of which it reads the finest level."""
        states = self._describe(memory[:, : self.num_frames])
        all_logits = self.output(states).squeeze(-1)
        logits, chosen = self._best_apart(all_logits.detach())
        states = states.gather(1, chosen[..., None].expand(-1, -1, states.shape[-1]))
        num_distinct = (logits == all_logits.gather(1, chosen)).cumprod(1).sum(1)
        return Proposals(self.spans, all_logits, logits, self.spans[chosen], states, num_distinct)

    def _describe(self, cells: Tensor) -> Tensor:
        """(videos, spans, proposals.width). A sum notices one odd cell, which a mean dilutes."""
        width = self.output.in_features
        first, last, inner = self.parts(cells).split([width, width, 2 * width], dim=-1)
        running = functional.pad(inner.cumsum(1), (0, 0, 1, 0)) / self.num_frames
        inside = running.index_select(1, self.lasts + 1) - running.index_select(1, self.firsts)
        summed, averaged = inside.chunk(2, dim=-1)
        centres, lengths = self.spans.unbind(-1)
        place = torch.stack([2 * centres - 1, 2 * lengths - 1, lengths.log() + 1], dim=-1)
        edges = first.index_select(1, self.firsts) + last.index_select(1, self.lasts)
        return functional.relu(edges + 4 * summed + averaged / lengths[:, None] + self.place(place))

    def _best_apart(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """(videos, queries) logits and indices, best first: non-maximum suppression."""
        picks = []
        for _ in range(self.num_queries):
            best, index = logits.max(dim=1, keepdim=True)
            picks.append((best, index))
            is_duplicate = iou(self.spans, self.spans[index]) > self.max_overlap
            logits = logits - _DUPLICATE_PENALTY * is_duplicate
        best_logits, indices = (torch.cat(part, dim=1) for part in zip(*picks, strict=True))
        return best_logits, indices

"""Queries, and the layers in which they consult one another and the memory."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from dvcray.models.ops.layers import AddAndNorm, FeedForward, sine_embedding
from dvcray.models.ops.precision import Float32Linear
from dvcray.models.pdvc.attention import DeformableAttention, SelfAttention
from dvcray.models.pdvc.config import PDVCConfig
from dvcray.models.pdvc.event_heads import Detections, event_heads
from dvcray.models.pdvc.proposals import Proposals, Proposer


class Queries(NamedTuple):
    states: Tensor
    """(videos, queries, width)"""
    positions: Tensor
    """(videos, queries, width), added to the states wherever they decide where to look."""
    references: Tensor
    """Where they look: (videos, queries, 1) centres or (videos, queries, 2) centres and lengths."""
    visible: Tensor | None = None
    """(videos, 1, queries, queries) who may attend to whom, if not all to all."""


class LearnedQueries(nn.Module):
    """The same candidates for every video, each with a first guess at its centre."""

    def __init__(self, config: PDVCConfig) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.randn(config.num_queries, config.width))
        self.states = nn.Parameter(torch.randn(config.num_queries, config.width))
        self.centre = Float32Linear(config.width, 1)
        nn.init.xavier_uniform_(self.centre.weight)
        nn.init.zeros_(self.centre.bias)

    def forward(self, num_videos: int) -> Queries:
        return Queries(
            states=self.states.expand(num_videos, -1, -1),
            positions=self.positions.expand(num_videos, -1, -1),
            references=self.centre(self.positions).sigmoid().expand(num_videos, -1, -1),
        )


class SegmentQueries(nn.Module):
    """One query for each given segment."""

    def __init__(self, config: PDVCConfig) -> None:
        super().__init__()
        self.projection = nn.Linear(config.width, 2 * config.width)
        self.norm = nn.LayerNorm(2 * config.width)
        nn.init.xavier_uniform_(self.projection.weight)

    def forward(self, spans: Tensor, counts: Tensor) -> Queries:
        """Makes queries of (videos, segments, 2) centres and lengths, padded beyond the counts."""
        sines = sine_embedding(spans, self.projection.in_features // 2).flatten(-2)
        positions, states = self.norm(self.projection(sines).to(spans.dtype)).chunk(2, dim=-1)
        slots = torch.arange(spans.shape[1], device=spans.device)
        # Padding sees itself, so that a video with no segments has no empty softmax.
        visible = (slots < counts[:, None, None, None]) | (slots == slots[:, None])
        return Queries(states, positions, spans, visible)


class ProposedQueries(nn.Module):
    """Each video's own candidates: the spans that its memory speaks for."""

    def __init__(self, config: PDVCConfig) -> None:
        super().__init__()
        self.proposer = Proposer(config)
        self.states = nn.Linear(config.proposals.width, config.width)
        self.positions = nn.Linear(config.width, config.width)

    def forward(self, memory: Tensor, durations_seconds: Tensor) -> tuple[Queries, Proposals]:
        proposals: Proposals = self.proposer(memory, durations_seconds)
        spans = proposals.spans
        sines = sine_embedding(spans, self.positions.in_features // 2).flatten(-2)
        states, positions = self.states(proposals.states), self.positions(sines)
        return Queries(states.to(spans.dtype), positions.to(spans.dtype), spans), proposals


class DecoderLayer(nn.Module):
    def __init__(self, config: PDVCConfig) -> None:
        super().__init__()
        self.self_attention = SelfAttention(config)
        self.after_self_attention = AddAndNorm(config.width, config.dropout)
        self.cross_attention = DeformableAttention(config)
        self.after_cross_attention = AddAndNorm(config.width, config.dropout)
        self.feedforward = FeedForward(config.width, config.feedforward_width, config.dropout)

    def forward(self, queries: Queries, memory: Tensor) -> Queries:
        """The queries attend to one another, then read the (videos, cells, width) memory."""
        attended = self.self_attention(queries.states, queries.positions, queries.visible)
        states = self.after_self_attention(queries.states, attended)
        attended = self.cross_attention(states + queries.positions, queries.references, memory)
        states = self.feedforward(self.after_cross_attention(states, attended))
        return queries._replace(states=states)


class Decoded(NamedTuple):
    layers: list[Queries]
    """What left each layer, with the references that entered it."""
    detections: list[Detections]
    """One for each layer, or none if the segments were given."""
    proposals: Proposals | None = None


class Decoder(nn.Module):
    """Finds events: each layer refines the spans of the one before."""

    def __init__(self, config: PDVCConfig) -> None:
        super().__init__()
        self.queries = (ProposedQueries if config.proposals.enabled else LearnedQueries)(config)
        self.layers = _layers(config)
        self.heads = event_heads(config)

    def forward(self, memory: Tensor, durations_seconds: Tensor) -> Decoded:
        """Decodes event queries against the (videos, cells, width) memory."""
        if isinstance(self.queries, ProposedQueries):
            queries, proposals = self.queries(memory, durations_seconds)
        else:
            queries, proposals = self.queries(len(memory)), None
        decoded = Decoded([], [], proposals)
        for layer, heads in zip(self.layers, self.heads, strict=True):
            queries = layer(queries, memory)
            detections = heads(queries.states, queries.references, proposals and proposals.logits)
            decoded.layers.append(queries)
            decoded.detections.append(detections)
            queries = queries._replace(references=detections.spans.detach())
        return decoded


class SegmentDecoder(nn.Module):
    """Reads given segments, each of which is its query's reference in every layer."""

    def __init__(self, config: PDVCConfig) -> None:
        super().__init__()
        self.queries = SegmentQueries(config)
        self.layers = _layers(config)

    def forward(self, memory: Tensor, spans: Tensor, counts: Tensor) -> Decoded:
        queries = self.queries(spans, counts)
        decoded = Decoded([], [])
        for layer in self.layers:
            queries = layer(queries, memory)
            decoded.layers.append(queries)
        return decoded


def _layers(config: PDVCConfig) -> nn.ModuleList:
    return nn.ModuleList(DecoderLayer(config) for _ in range(config.num_decoder_layers))

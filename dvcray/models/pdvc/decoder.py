"""The event decoder: its queries, its layers, and the heads that detect events from them."""

import copy
import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dvcray.errors import InputError
from dvcray.models.ops.layers import AddAndNorm, FeedForward, sine_embedding
from dvcray.models.ops.products import Float32Linear, Linear
from dvcray.models.pdvc.attention import DeformableAttention, SelfAttention
from dvcray.models.pdvc.batch import Segments
from dvcray.models.pdvc.config import PDVCConfig
from dvcray.models.pdvc.proposals import Proposals, Proposer
from dvcray.models.pdvc.spans import refine

_INITIAL_EVENT_PROBABILITY = 0.01
_INITIAL_LENGTH_LOGIT = -2.0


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
    """One query for each of a video's best proposals."""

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


class Detections(NamedTuple):
    """Always float32. Stacked, each gains a first dimension of layers."""

    logits: Tensor
    """(videos, queries) whether each query is an event."""
    spans: Tensor
    """(videos, queries, 2) centres and lengths."""
    count_logits: Tensor
    """(videos, max_count + 1)"""


class EventHeads(nn.Module):
    """A layer's classifier, span regressor and event counter."""

    def __init__(self, config: PDVCConfig) -> None:
        super().__init__()
        width = config.width
        self.classifier = None if config.proposals.enabled else Float32Linear(width, 1)
        self.span_features = nn.Sequential(
            Linear(width, width), nn.ReLU(), Linear(width, width), nn.ReLU()
        )
        self.span_changes = Float32Linear(width, 2)
        self.counter = Float32Linear(width, config.max_count + 1)
        if self.classifier is not None:
            nn.init.constant_(self.classifier.bias, -math.log(1 / _INITIAL_EVENT_PROBABILITY - 1))
        nn.init.zeros_(self.span_changes.weight)
        nn.init.zeros_(self.span_changes.bias)

    def forward(self, states: Tensor, references: Tensor, logits: Tensor | None) -> Detections:
        """Detects events from (videos, queries, width) states and their layer's references.

        Proposed queries come with their `logits`, and keep them.
        """
        if logits is None:
            assert self.classifier is not None
            logits = self.classifier(states).squeeze(-1)
        return Detections(
            logits=logits,
            spans=refine(references, self.span_changes(self.span_features(states))),
            count_logits=self.counter(states.max(dim=1).values),
        )


def _event_heads(config: PDVCConfig) -> nn.ModuleList:
    """A set for each decoder layer. All start equal, except for the first's length bias."""
    first = EventHeads(config)
    later = [copy.deepcopy(first) for _ in range(config.num_decoder_layers - 1)]
    if not config.proposals.enabled:
        nn.init.constant_(first.span_changes.bias[1:], _INITIAL_LENGTH_LOGIT)
    return nn.ModuleList([first, *later])


class Decoded(NamedTuple):
    layers: list[Queries]
    """What left each layer, with the references that entered it."""
    detections: list[Detections]
    """One for each layer, or none if the segments were given."""
    proposals: Proposals | None


class Decoder(nn.Module):
    """Each layer refines the spans of the one before. Given segments stay as they are."""

    def __init__(self, config: PDVCConfig) -> None:
        super().__init__()
        candidates = ProposedQueries if config.proposals.enabled else LearnedQueries
        self.queries = SegmentQueries(config) if config.given_segments else candidates(config)
        self.layers = nn.ModuleList(DecoderLayer(config) for _ in range(config.num_decoder_layers))
        self.heads = None if config.given_segments else _event_heads(config)

    def forward(
        self, memory: Tensor, durations_seconds: Tensor, segments: Segments | None
    ) -> Decoded:
        """Decodes event queries against the (videos, cells, width) memory."""
        proposals = None
        if isinstance(self.queries, LearnedQueries):
            queries = self.queries(len(memory))
        elif isinstance(self.queries, ProposedQueries):
            queries, proposals = self.queries(memory, durations_seconds)
        elif segments is None:
            raise InputError("this model only describes given segments; it cannot find events")
        else:
            queries = self.queries(segments.spans, segments.counts)
        decoded, logits = Decoded([], [], proposals), proposals and proposals.logits
        for index, layer in enumerate(self.layers):
            queries = layer(queries, memory)
            decoded.layers.append(queries)
            if self.heads is not None:
                detections = self.heads[index](queries.states, queries.references, logits)
                decoded.detections.append(detections)
                queries = queries._replace(references=detections.spans.detach())
        return decoded

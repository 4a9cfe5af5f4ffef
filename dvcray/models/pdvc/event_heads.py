"""What a decoder layer says of events: which queries are some, where they are, and how many."""

import copy
import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dvcray.models.ops.precision import Float32Linear
from dvcray.models.ops.products import Linear
from dvcray.models.pdvc.config import PDVCConfig
from dvcray.models.pdvc.spans import refine

_INITIAL_EVENT_PROBABILITY = 0.01
_INITIAL_LENGTH_LOGIT = -2.0


class Detections(NamedTuple):
    """Always float32. Stacked, each gains a first dimension of layers."""

    logits: Tensor
    """(videos, queries) whether each query is an event."""
    spans: Tensor
    """(videos, queries, 2) centres and lengths."""
    count_logits: Tensor
    """(videos, max_count + 1)"""


def stack_layers(layers: list[Detections]) -> Detections:
    return Detections(*map(torch.stack, zip(*layers, strict=True)))


class EventHeads(nn.Module):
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


def event_heads(config: PDVCConfig) -> nn.ModuleList:
    """A set for each decoder layer. They start alike, but the first may have to invent a length."""
    first = EventHeads(config)
    later = [copy.deepcopy(first) for _ in range(config.num_decoder_layers - 1)]
    if not config.proposals.enabled:
        nn.init.constant_(first.span_changes.bias[1:], _INITIAL_LENGTH_LOGIT)
    return nn.ModuleList([first, *later])

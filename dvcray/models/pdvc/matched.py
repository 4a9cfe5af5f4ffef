"""What a loss that is added to PDVC sees."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class MatchedQueries:
    """The queries that Hungarian matching paired with true events, over all decoder layers."""

    states: Tensor
    """(pairs, width) outputs of the decoder."""
    logits: Tensor
    """(pairs,) logits of being an event."""
    spans: Tensor
    """(pairs, 2) centres and lengths, as fractions of the video."""
    true_spans: Tensor
    """(pairs, 2) centres and lengths of the true events."""


MatchedLoss = Callable[[MatchedQueries], Tensor]
"""Gives a sum over the pairs, of which there may be none. The loop divides by the events."""

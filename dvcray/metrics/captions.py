"""A video's events in the form that the protocols work on."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import numpy.typing as npt

from dvcray.events import Event, spans_of
from dvcray.metrics.tokenizer import tokenize

Floats = npt.NDArray[np.float64]


class Captions(NamedTuple):
    spans: Floats  # (events, 2) starts and ends
    texts: list[str]  # tokenised

    @classmethod
    def of(cls, events: Sequence[Event]) -> Self:
        return cls(spans_of(events), [tokenize(event.sentence) for event in events])


def harmonic_mean(precision: float, recall: float) -> float:
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0

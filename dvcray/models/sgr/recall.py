"""Grounding recall: how often a sentence is placed where it belongs."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from dvcray.errors import InputError
from dvcray.events import temporal_iou


def grounding_recall(
    predicted: npt.ArrayLike, true: npt.ArrayLike, thresholds: Sequence[float] = (0.3, 0.5, 0.7)
) -> dict[float, float]:
    """Gives, at each IoU, the share of sentences (0-100) with a span that reaches it.

    `true` is (sentences, 2) starts and ends. `predicted` is the same for recall at 1, or
    (sentences, k, 2) for recall at k. The IoU is the challenge's, so an exact hit falls short.
    """
    for threshold in thresholds:
        if not 0 < threshold < 1:
            raise InputError(f"an IoU threshold lies between 0 and 1, and {threshold} does not")
    guesses, truths = _spans(predicted, "predicted", 3), _spans(true, "true", 2)
    if len(guesses) != len(truths):
        raise InputError(
            f"{len(guesses)} sentences have predicted spans, but {len(truths)} true ones"
        )
    best = np.array(
        [
            temporal_iou(spans.reshape(-1, 2), truth[None]).max()
            for spans, truth in zip(guesses, truths, strict=True)
        ]
    )
    return {threshold: 100 * float(np.mean(best >= threshold)) for threshold in thresholds}


def _spans(values: npt.ArrayLike, role: str, max_dimensions: int) -> npt.NDArray[np.float64]:
    spans = np.asarray(values, np.float64)
    if not spans.size or not 2 <= spans.ndim <= max_dimensions or spans.shape[-1] != 2:
        raise InputError(
            f"{role} spans need a start and an end a sentence, not shape {spans.shape}"
        )
    if len(faults := np.argwhere(~np.isfinite(spans))):
        raise InputError(f"the {role} span of sentence {faults[0, 0] + 1} is not finite")
    return spans

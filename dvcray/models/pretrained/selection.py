"""Chooses among the spans that were found, now that each has a sentence."""

import math
from collections.abc import Sequence

from dvcray.events import spans_of, temporal_iou
from dvcray.models.frames import Clip
from dvcray.models.pretrained.config import KeepConfig

# A writer is sure where the speech states a step, which tells more than the span's confidence.
_SENTENCE_POWER = 2


def surest(clips: Sequence[Clip], config: KeepConfig) -> list[Clip]:
    """Non-maximum suppression by both confidences. The clips stay in their order.

    One with neither frames nor speech goes, since its sentence can only be invented.
    """

    def score(row: int) -> float:
        confidences = clips[row].event.confidence, clips[row].candidates[0].confidence
        span, sentence = (1.0 if each is None else each for each in confidences)
        return span * sentence**_SENTENCE_POWER

    spans, most = spans_of(clip.event for clip in clips), math.ceil(config.share * len(clips))
    kept: list[int] = []
    rows = [row for row, clip in enumerate(clips) if clip.has_frames or clip.speech]
    for row in sorted(rows, key=score, reverse=True):
        overlap = temporal_iou(spans[[row]], spans[kept]).max(initial=0)
        if len(kept) < most and overlap <= config.max_overlap:
            kept.append(row)
    return [clips[row] for row in sorted(kept)]

"""Turns a video's described clips into its events: which spans stay, and with which sentence."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dvcray.annotations.words import split_words
from dvcray.events import Event, spans_of, temporal_iou
from dvcray.models.describers.interface import Clip
from dvcray.models.segmenters.interface import KeepConfig, Segmenter

# A writer is confident where the speech states a step, which tells more than the span's confidence.
_SENTENCE_POWER = 2
_SAME_WORDS = 0.8
_FILLERS = {"a", "an", "the", "is", "are"}


def select_events(clips: Sequence[Clip], segmenter: Segmenter[Any]) -> list[Event]:
    kept = non_max_suppression(clips, segmenter.keep) if segmenter.keep else clips
    return resolve_repeats(kept, segmenter.merges_repeats)


def non_max_suppression(clips: Sequence[Clip], config: KeepConfig) -> list[Clip]:
    """Ranks by both confidences. The clips that stay keep their order.

    One with neither frames nor speech is dropped, since its sentence can only be invented.
    """

    def score(row: int) -> float:
        confidences = clips[row].event.confidence, clips[row].candidates[0].confidence
        span, sentence = (1.0 if each is None else each for each in confidences)
        return span * sentence**_SENTENCE_POWER

    spans, most = spans_of(clip.event for clip in clips), math.ceil(config.share * len(clips))
    kept: list[int] = []
    rows = [row for row, clip in enumerate(clips) if clip.times_seconds or clip.speech]
    for row in sorted(rows, key=score, reverse=True):
        overlap = temporal_iou(spans[[row]], spans[kept]).max(initial=0)
        if len(kept) < most and overlap <= config.max_overlap:
            kept.append(row)
    return [clips[row] for row in sorted(kept)]


def resolve_repeats(clips: Sequence[Clip], may_merge: bool) -> list[Event]:
    """An event that repeats its neighbour is merged with it, or else takes its next candidate."""
    events: list[Event] = []
    for clip in clips:
        before = events[-1].sentence if events else ""
        if events and may_merge and _say_the_same(clip.candidates[0].sentence, before):
            confidence = max(events[-1].confidence or 0, clip.event.confidence or 0)
            events[-1] = replace(
                events[-1], end_seconds=clip.event.end_seconds, confidence=confidence
            )
            continue
        others = (each for each in clip.candidates if not _say_the_same(each.sentence, before))
        chosen = next(others, clip.candidates[0])
        events.append(
            replace(clip.event, sentence=chosen.sentence, sentence_confidence=chosen.confidence)
        )
    return events


def _say_the_same(first: str, second: str) -> bool:
    ours, theirs = (set(split_words(sentence)) - _FILLERS for sentence in (first, second))
    return len(ours & theirs) >= _SAME_WORDS * len(ours | theirs)

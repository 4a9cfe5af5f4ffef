"""The blind baseline: the same spans and sentence for every video, fitted to training labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from dvcray.annotations.words import split_words
from dvcray.events import AnnotatedVideo, Event, Floats, spans_of, temporal_iou
from dvcray.metrics.challenge import THRESHOLDS
from dvcray.metrics.limits import MAX_SENTENCE_CHARACTERS
from dvcray.metrics.meteor.scoring import sentence_meteor

T = TypeVar("T")

_MAX_VIDEOS, _MAX_SPANS, _GRID_STEPS = 1_000, 20, 20
_NUM_CANDIDATES, _NUM_REFERENCES = 30, 300


@dataclass(frozen=True)
class BlindBaseline:
    spans: tuple[tuple[float, float], ...]
    """Starts and ends, as fractions of the duration."""
    sentence: str

    @classmethod
    def fit(cls, videos: Sequence[AnnotatedVideo]) -> Self:
        """Fits the baseline to mended labels, of which there is at least one."""
        videos = _subsample(
            sorted((v for v in videos if v.events), key=lambda v: v.id), _MAX_VIDEOS
        )
        spans = [spans_of(video.events) / duration_of(video) for video in videos]
        sentences = [e.sentence[:MAX_SENTENCE_CHARACTERS] for v in videos for e in v.events]
        return cls(_best_spans(spans), _best_sentence(sentences))

    def caption(self, video: AnnotatedVideo) -> list[Event]:
        seconds = duration_of(video)
        return [Event(start * seconds, end * seconds, self.sentence) for start, end in self.spans]


def duration_of(video: AnnotatedVideo) -> float:
    """Gives the video's duration or, where the labels have none, their latest time."""
    return video.duration_seconds or float(spans_of(video.events).max(initial=0))


def _best_spans(videos: Sequence[Floats]) -> tuple[tuple[float, float], ...]:
    """Places as many spans as a video has on average, by coordinate ascent on F1."""
    grid = np.column_stack(np.triu_indices(_GRID_STEPS + 1, 1)) / _GRID_STEPS
    sizes = np.array([len(spans) for spans in videos])
    ious = temporal_iou(grid, np.concatenate(videos))
    # (grid, events): the share of thresholds that a span passes. The IoU itself settles ties.
    passed = (ious[..., None] > THRESHOLDS).mean(-1) + 1e-6 * ious
    precisions = np.maximum.reduceat(passed, sizes.cumsum() - sizes, axis=1).mean(1)
    event_weights = np.repeat(1 / sizes, sizes) / len(sizes)

    def best_beside(others: list[int]) -> int:
        precision = (precisions[others].sum() + precisions) / (len(others) + 1)
        recall = np.maximum(passed, passed[others].max(axis=0, initial=0)) @ event_weights
        return int(np.argmax(precision * recall / (precision + recall + 1e-12)))

    chosen: list[int] = []
    for _ in range(min(int(sizes.mean() + 0.5), _MAX_SPANS)):
        chosen.append(best_beside(chosen))
    for _ in range(2 * len(chosen)):
        chosen = [*chosen[1:], best_beside(chosen[1:])]
    return tuple(sorted({(start, end) for start, end in grid[chosen].tolist()}))


def _best_sentence(sentences: Sequence[str]) -> str:
    """Picks a sentence of common words, by METEOR both ways round, since SODA_c swaps them."""
    words = {sentence: set(split_words(sentence)) for sentence in sentences}
    counts = Counter(word for sentence in sentences for word in words[sentence])

    def commonness(sentence: str) -> float:
        return sum(counts[word] for word in words[sentence]) / (len(words[sentence]) + 5)

    references = _subsample(sentences, _NUM_REFERENCES)

    def utility(sentence: str) -> float:
        copies = [sentence] * len(references)
        return float(sentence_meteor([*copies, *references], [*references, *copies]).sum())

    return max(sorted(words, key=commonness, reverse=True)[:_NUM_CANDIDATES], key=utility)


def _subsample(items: Sequence[T], most: int) -> Sequence[T]:
    return items[:: -(-len(items) // most)]

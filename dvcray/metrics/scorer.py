"""Scores dense captions in two steps: statistics per video, then their aggregate."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dvcray.errors import InputError
from dvcray.events import AnnotatedVideo, Event, match_ids
from dvcray.metrics import significance
from dvcray.metrics.captions import Captions, Pairing
from dvcray.metrics.challenge import GARBAGE, THRESHOLDS, challenge_scores
from dvcray.metrics.limits import check_events, check_pairs, check_paragraphs
from dvcray.metrics.meteor.paraphrases import open_index
from dvcray.metrics.paragraphs import ParagraphScorer, join_sentences
from dvcray.metrics.ragged import Floats
from dvcray.metrics.references import in_fixed_order, scored_content, with_shared_ids
from dvcray.metrics.results import (
    DEFAULT_RESAMPLES,
    Comparison,
    Difference,
    Evaluation,
    Interval,
    Signature,
    VideoCounts,
)
from dvcray.metrics.soda import soda_scores
from dvcray.metrics.statistics import SCORE_NAMES, Totals, VideoStatistics

__all__ = ["SCORE_NAMES", "Evaluation", "Scorer", "VideoStatistics", "prepare"]

log = logging.getLogger(__name__)

SCORER_VERSION = "0.1.0"
"""The release that last changed a score. A new value makes `promote` score its versions again."""

# Videos are scored many at a time, for speed, but not all at once, for memory.
_CHARACTERS_PER_BATCH = 600_000
_CHARACTERS_PER_VIDEO = 200  # what even an empty one costs


class _Video(NamedTuple):
    id: str
    events: Sequence[Event]
    pairings: dict[int, Pairing]  # by reference file; none if the predictions lack the video


def prepare() -> None:
    """Builds METEOR's index now if this machine lacks it. Processes may call this at once."""
    open_index()


class Scorer:
    """Scores predictions against any number of reference files.

    Workers call `statistics` on their own videos, and one of them merges the dictionaries and calls
    `aggregate`. The result does not depend on how the videos were shared out. Without `paragraphs`,
    a video's reference paragraphs are its sentences joined in file order.
    """

    def __init__(
        self,
        references: Sequence[Mapping[str, AnnotatedVideo]],
        toolkit: int = 2018,
        paragraphs: Sequence[Mapping[str, str]] | None = None,
    ) -> None:
        if toolkit not in GARBAGE:
            raise InputError(f"the toolkit must be 2018 or 2021, not {toolkit!r}")
        if not any(references):
            raise InputError("there are no reference videos to score against")
        events = [{key: video.events for key, video in file.items()} for file in references]
        for number, annotations in enumerate(events, 1):
            check_events(annotations, f"reference file {number}")
        for number, texts in enumerate(paragraphs or (), 1):
            check_paragraphs(texts, f"paragraph file {number}")

        ordered_events, fingerprint = in_fixed_order(events, scored_content)
        self._references = with_shared_ids(ordered_events)
        self.video_ids = frozenset(key for file in self._references for key in file)
        ordered_texts, paragraphs_fingerprint = in_fixed_order(
            paragraphs
            or [{key: join_sentences(file[key]) for key in file} for file in self._references],
            str,
        )
        self._paragraphs = ParagraphScorer(with_shared_ids(ordered_texts, self.video_ids))
        self.paragraph_ids = frozenset(self._paragraphs.references)
        self._ids = self.video_ids | self.paragraph_ids
        self.signature = Signature(
            toolkit,
            THRESHOLDS,
            len(references),
            fingerprint,
            paragraphs_fingerprint if paragraphs else None,
            SCORER_VERSION,
        )

    def statistics(self, predictions: Mapping[str, Sequence[Event]]) -> dict[str, VideoStatistics]:
        """Scores each video, by the references' ids. As published, it ignores other videos."""
        check_events(predictions, "predictions")
        ids = match_ids(sorted(predictions), self._ids)
        return self._in_batches({video_id: predictions[key] for key, video_id in ids.items()})

    def aggregate(self, statistics: Mapping[str, VideoStatistics]) -> Evaluation:
        """Reference videos without statistics count as missing."""
        table = self._table(statistics)
        totals = Totals(table.sum(axis=0))
        if count := totals.num_unaligned_paragraphs:
            rows = zip(sorted(self._ids), table, strict=True)
            first = next(key for key, row in rows if Totals(row).num_unaligned_paragraphs)
            others = f", as do {count - 1:,} more" if count > 1 else ""
            log.warning(
                f"paragraph_meteor is left out: the paragraph of video {first!r} (its sentences, "
                f"joined) matches its reference in too many ways for METEOR to align{others}"
            )
        num_videos = len(self.video_ids)
        num_scored = len(self.video_ids.intersection(statistics))
        counts = VideoCounts(num_videos, num_scored, num_videos - num_scored)
        return Evaluation(
            self.signature, counts, totals.scores(), totals.per_threshold(), totals.soda()
        )

    def bootstrap(
        self,
        statistics: Mapping[str, VideoStatistics],
        num_resamples: int = DEFAULT_RESAMPLES,
        seed: int = 0,
    ) -> dict[str, Interval]:
        """Gives each score's 95% interval, by resampling the reference videos."""
        return significance.bootstrap(self._table(statistics), num_resamples, seed)

    def compare(
        self,
        a: Mapping[str, VideoStatistics],
        b: Mapping[str, VideoStatistics],
        num_resamples: int = DEFAULT_RESAMPLES,
        seed: int = 0,
    ) -> Comparison:
        """Gives each score of B minus that of A, with a paired bootstrap interval."""
        differences = significance.paired_bootstrap(
            self._table(a), self._table(b), num_resamples, seed
        )
        return Comparison(self.aggregate(a), self.aggregate(b), differences, num_resamples)

    def compare_sum(
        self,
        a: Mapping[str, VideoStatistics],
        b: Mapping[str, VideoStatistics],
        names: Sequence[str],
    ) -> Difference:
        """Gives B minus A in the sum of these scores, with a paired bootstrap interval."""
        tables = self._table(a), self._table(b)
        return significance.paired_bootstrap_of_sum(*tables, names, DEFAULT_RESAMPLES, seed=0)

    def _table(self, statistics: Mapping[str, VideoStatistics]) -> Floats:
        """(videos, values), in order of id so that rounding is the same every time."""
        if strangers := statistics.keys() - self._ids:
            raise ValueError(f"the statistics of {min(strangers)!r} are from other references")
        complete = {**statistics, **self._in_batches(dict.fromkeys(self._ids - statistics.keys()))}
        return np.array([complete[video_id].values for video_id in sorted(complete)])

    def _in_batches(
        self, videos: Mapping[str, Sequence[Event] | None]
    ) -> dict[str, VideoStatistics]:
        """Scores videos. None is a missing one, which SODA_c skips and all else takes as empty."""
        statistics: dict[str, VideoStatistics] = {}
        batch, batch_size = [], 0
        for number, (video_id, events) in enumerate(videos.items(), 1):
            pairings = {} if events is None else self._pair(video_id, events)
            batch.append(_Video(video_id, events or (), pairings))
            batch_size += self._size(batch[-1])
            if batch_size >= _CHARACTERS_PER_BATCH or number == len(videos):
                statistics |= self._score(batch)
                batch, batch_size = [], 0
        return statistics

    def _pair(self, video_id: str, events: Sequence[Event]) -> dict[int, Pairing]:
        predicted = Captions.of(events)
        return {
            number: Pairing.of(predicted, Captions.of(file[video_id]))
            for number, file in enumerate(self._references)
            if video_id in file
        }

    def _size(self, video: _Video) -> int:
        paired = sum(pairing.num_paired_characters() for pairing in video.pairings.values())
        check_pairs(paired, video.id)
        texts = [join_sentences(video.events), *self._paragraphs.references.get(video.id, ())]
        return paired + sum(map(len, texts)) + _CHARACTERS_PER_VIDEO

    def _score(self, batch: Sequence[_Video]) -> dict[str, VideoStatistics]:
        by_video = [list(video.pairings.values()) for video in batch]
        try:
            paragraphs = self._paragraphs.statistics({video.id: video.events for video in batch})
            challenge = challenge_scores(by_video, self.signature.toolkit)
            soda = iter(soda_scores([pairing for pairings in by_video for pairing in pairings]))
        except InputError as error:
            if len(batch) == 1:
                raise InputError(f"video {batch[0].id!r}: {error}") from None
            # Halving the batch finds the video at fault.
            return self._score(batch[: len(batch) // 2]) | self._score(batch[len(batch) // 2 :])
        files = range(len(self._references))
        return {
            video.id: VideoStatistics.of(
                challenge[row],
                video.id in self.video_ids,
                paragraphs[row],
                [next(soda) if file in video.pairings else None for file in files],
            )
            for row, video in enumerate(batch)
        }

"""Scores dense captions in two steps: statistics per video, then their aggregate."""

from collections.abc import Mapping, Sequence

import numpy as np

from dvcray import __version__
from dvcray.errors import InputError
from dvcray.events import AnnotatedVideo, Event, match_ids
from dvcray.metrics import significance
from dvcray.metrics.captions import Captions, Floats
from dvcray.metrics.challenge import GARBAGE, THRESHOLDS, challenge_scores
from dvcray.metrics.limits import check_events, check_paragraphs
from dvcray.metrics.meteor.paraphrases import open_index
from dvcray.metrics.paragraphs import ParagraphScorer, join_sentences
from dvcray.metrics.references import in_fixed_order, scored_content, with_shared_ids
from dvcray.metrics.results import Comparison, Evaluation, Interval, Signature, VideoCounts
from dvcray.metrics.soda import soda_scores
from dvcray.metrics.statistics import SCORE_NAMES, Totals, VideoStatistics

__all__ = ["SCORE_NAMES", "Evaluation", "Scorer", "VideoStatistics", "prepare"]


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
        self._annotated_ids: set[str] = set().union(*self._references)
        ordered_texts, paragraphs_fingerprint = in_fixed_order(
            paragraphs
            or [{key: join_sentences(file[key]) for key in file} for file in self._references],
            str,
        )
        self._paragraphs = ParagraphScorer(with_shared_ids(ordered_texts, self._annotated_ids))
        self._ids = self._annotated_ids.union(self._paragraphs.references)
        self.signature = Signature(
            toolkit,
            THRESHOLDS,
            len(references),
            fingerprint,
            paragraphs_fingerprint if paragraphs else None,
            __version__,
        )

    def statistics(self, predictions: Mapping[str, Sequence[Event]]) -> dict[str, VideoStatistics]:
        """By the references' ids. As in the published tools, other videos are ignored."""
        check_events(predictions, "predictions")
        return {
            video_id: self._video_statistics(video_id, predictions[predicted_id])
            for predicted_id, video_id in match_ids(sorted(predictions), self._ids).items()
        }

    def aggregate(self, statistics: Mapping[str, VideoStatistics]) -> Evaluation:
        """Reference videos without statistics count as missing."""
        totals = Totals(self._table(statistics).sum(axis=0))
        num_videos = len(self._annotated_ids)
        num_scored = len(self._annotated_ids.intersection(statistics))
        counts = VideoCounts(num_videos, num_scored, num_videos - num_scored)
        return Evaluation(
            self.signature, counts, totals.scores(), totals.per_threshold(), totals.soda()
        )

    def bootstrap(
        self,
        statistics: Mapping[str, VideoStatistics],
        num_resamples: int = significance.DEFAULT_RESAMPLES,
        seed: int = 0,
    ) -> dict[str, Interval]:
        """Each score's 95% interval, from resampling the reference videos."""
        return significance.bootstrap(self._table(statistics), num_resamples, seed)

    def compare(
        self,
        a: Mapping[str, VideoStatistics],
        b: Mapping[str, VideoStatistics],
        num_resamples: int = significance.DEFAULT_RESAMPLES,
        seed: int = 0,
    ) -> Comparison:
        """Each score of B minus that of A, with a paired bootstrap interval."""
        differences = significance.paired_bootstrap(
            self._table(a), self._table(b), num_resamples, seed
        )
        return Comparison(self.aggregate(a), self.aggregate(b), differences, num_resamples)

    def _table(self, statistics: Mapping[str, VideoStatistics]) -> Floats:
        """(videos, values), in order of id so that rounding is the same every time."""
        if strangers := statistics.keys() - self._ids:
            raise ValueError(f"the statistics of {min(strangers)!r} are from other references")
        videos = (
            statistics.get(video_id) or self._video_statistics(video_id, None)
            for video_id in sorted(self._ids)
        )
        return np.array([video.values for video in videos])

    def _video_statistics(self, video_id: str, events: Sequence[Event] | None) -> VideoStatistics:
        """`events` is None for a missing video, which SODA_c skips and all else scores as empty."""
        predicted = Captions.of(events or ())
        by_file = [
            Captions.of(file[video_id]) if events is not None and video_id in file else None
            for file in self._references
        ]
        references = [reference for reference in by_file if reference]
        try:
            return VideoStatistics.of(
                challenge_scores(predicted, references, self.signature.toolkit),
                video_id in self._annotated_ids,
                self._paragraphs.statistics(video_id, events or ()),
                [soda_scores(predicted, reference) if reference else None for reference in by_file],
            )
        except InputError as error:
            raise InputError(f"video {video_id!r}: {error}") from None

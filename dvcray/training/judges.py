"""Turns what a phase makes of held-out videos into scores."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from dvcray.events import AnnotatedVideo, Event
from dvcray.metrics.scorer import Scorer
from dvcray.outputs.predictions import write_predictions
from dvcray.storage import Location
from dvcray.training.history import Verdict


class Judge(Protocol):
    @property
    def events(self) -> Mapping[str, tuple[Event, ...]]:
        """The videos to judge on, each with the events of its example."""

    def statistics(self, results: Mapping[str, Any]) -> Mapping[str, Any]:
        """By video, for one rank's results."""

    def verdict(self, statistics: Mapping[str, Any]) -> Verdict:
        """From the statistics of all ranks."""

    def save(self, results: Mapping[str, Any], file: Location) -> None: ...


class CaptionJudge:
    def __init__(
        self, references: Sequence[Mapping[str, AnnotatedVideo]], select_by: Sequence[str]
    ) -> None:
        self._scorer = Scorer(references)
        self._select_by = select_by
        # A model that needs segments gets those of the first file that has the video.
        self.events = {
            video_id: video.events
            for videos in reversed(references)
            for video_id, video in videos.items()
        }

    def statistics(self, results: Mapping[str, Sequence[Event]]) -> Mapping[str, Any]:
        return self._scorer.statistics(results)

    def verdict(self, statistics: Mapping[str, Any]) -> Verdict:
        evaluation = self._scorer.aggregate(statistics)
        merit = sum(evaluation.scores[name] for name in self._select_by)
        return Verdict(dict(evaluation.scores), str(evaluation.signature), merit)

    def save(self, results: Mapping[str, Sequence[Event]], file: Location) -> None:
        write_predictions(file, dict(sorted(results.items())))

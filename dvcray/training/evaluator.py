"""Scores a captioner's events on held-out videos."""

from collections.abc import Mapping, Sequence
from typing import Any

from dvcray.events import Event
from dvcray.metrics.scorer import Scorer
from dvcray.models.evaluator import SplitScores
from dvcray.outputs.predictions import write_predictions
from dvcray.storage.location import Location
from dvcray.training.splits import Videos, events_in


class CaptionEvaluator:
    def __init__(self, references: Sequence[Videos]) -> None:
        self._scorer = Scorer(references)
        self.events = events_in(references)

    def statistics(self, results: Mapping[str, Sequence[Event]]) -> Mapping[str, Any]:
        return self._scorer.statistics(results)

    def aggregate(self, statistics: Mapping[str, Any]) -> SplitScores:
        evaluation = self._scorer.aggregate(statistics)
        return SplitScores(dict(evaluation.scores), str(evaluation.signature))

    def save(self, results: Mapping[str, Sequence[Event]], file: Location) -> None:
        write_predictions(file, dict(sorted(results.items())))

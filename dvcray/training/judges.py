"""Turns what a phase makes of held-out videos into scores."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from dvcray.events import Event
from dvcray.json_files import write_json
from dvcray.metrics.retrieval import retrieval_recall
from dvcray.metrics.scorer import Scorer
from dvcray.models.tuner.config import Level, TunerConfig
from dvcray.models.tuner.phase import Aligned
from dvcray.outputs.predictions import write_predictions
from dvcray.storage import Location
from dvcray.training.history import Verdict
from dvcray.training.splits import Videos, events_in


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
    def __init__(self, references: Sequence[Videos]) -> None:
        self._scorer = Scorer(references)
        self.events = events_in(references)

    def statistics(self, results: Mapping[str, Sequence[Event]]) -> Mapping[str, Any]:
        return self._scorer.statistics(results)

    def verdict(self, statistics: Mapping[str, Any]) -> Verdict:
        evaluation = self._scorer.aggregate(statistics)
        return Verdict(dict(evaluation.scores), str(evaluation.signature))

    def save(self, results: Mapping[str, Sequence[Event]], file: Location) -> None:
        write_predictions(file, dict(sorted(results.items())))


class RetrievalJudge:
    """A video's texts compete with all others, so only the verdict can rank them."""

    def __init__(self, events: Mapping[str, tuple[Event, ...]], config: TunerConfig) -> None:
        self.events = events
        self._config = config

    def statistics(self, results: Mapping[str, Mapping[Level, Aligned]]) -> Mapping[str, Any]:
        return results

    def verdict(self, statistics: Mapping[str, Mapping[Level, Aligned]]) -> Verdict:
        scores = {"loss": 0.0}
        for level in ("video", "event"):
            fields = (vars(statistics[video_id][level]).values() for video_id in sorted(statistics))
            videos, texts, keys, losses = map(np.concatenate, zip(*fields, strict=True))
            if level in self._config.levels:
                scores["loss"] += float(losses.sum()) / max(1, len(losses))
            for rank, recall in retrieval_recall(videos, texts, keys).items():
                scores[f"{level}_recall_at_{rank}"] = recall
        signature = f"retrieval|videos:{len(statistics)}|text:{self._config.text_encoder}"
        return Verdict(scores, signature)

    def save(self, results: Mapping[str, Mapping[Level, Aligned]], file: Location) -> None:
        losses = {
            video_id: {level: aligned.losses.tolist() for level, aligned in levels.items()}
            for video_id, levels in sorted(results.items())
        }
        write_json(file, {"losses": losses})

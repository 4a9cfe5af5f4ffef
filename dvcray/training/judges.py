"""Turns what a phase makes of held-out videos into scores."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from dvcray.events import Event, spans_of
from dvcray.json_files import write_json
from dvcray.metrics.grounding import grounding_recall
from dvcray.metrics.retrieval import retrieval_recall
from dvcray.metrics.scorer import Scorer
from dvcray.models.interface import Findings
from dvcray.models.tuner.config import Level, TunerConfig
from dvcray.models.tuner.phase import Aligned
from dvcray.outputs.predictions import write_predictions
from dvcray.storage import Location
from dvcray.training.history import Verdict
from dvcray.training.selection import GROUNDING_SCORES
from dvcray.training.splits import Videos, events_in

_MAIN_SCORES = ("bleu_4", "meteor", "cider", "soda_c", "f1")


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


class StagesJudge:
    """Adds grounding recall, and the main scores at each earlier stop, as `cider_after_ground`."""

    def __init__(
        self, references: Sequence[Videos], events: Mapping[str, tuple[Event, ...]]
    ) -> None:
        self._captions = CaptionJudge(references)
        self.events = events

    def statistics(self, results: Mapping[str, Findings]) -> Mapping[str, Any]:
        by_stop: dict[str | None, dict[str, Sequence[Event]]] = defaultdict(dict)
        for video_id, findings in results.items():
            for stop, events in ((None, findings.events), *findings.earlier.items()):
                by_stop[stop][video_id] = events
        stops = {stop: self._captions.statistics(events) for stop, events in by_stop.items()}
        return {
            video_id: ({stop: each[video_id] for stop, each in stops.items()}, findings.grounded)
            for video_id, findings in results.items()
        }

    def verdict(self, statistics: Mapping[str, Any]) -> Verdict:
        verdicts = {
            stop: self._captions.verdict({key: own[stop] for key, (own, _) in statistics.items()})
            for stop in next(iter(statistics.values()))[0]
        }
        final = verdicts.pop(None)
        scores = dict(final.scores)
        found = spans_of(event for _, grounded in statistics.values() for event in grounded)
        true = spans_of(event for video_id in statistics for event in self.events[video_id])
        recalls = grounding_recall(found, true, [*GROUNDING_SCORES.values()]) if len(true) else {}
        scores |= {name: recalls.get(iou, 0.0) for name, iou in GROUNDING_SCORES.items()}
        for stop, verdict in verdicts.items():
            scores |= {f"{name}_after_{stop}": verdict.scores[name] for name in _MAIN_SCORES}
        return Verdict(scores, final.signature)

    def save(self, results: Mapping[str, Findings], file: Location) -> None:
        self._captions.save({key: findings.events for key, findings in results.items()}, file)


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

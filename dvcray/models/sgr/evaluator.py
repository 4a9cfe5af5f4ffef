"""Scores SGR at each of its stopping points, and its grounding of the true sentences."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from dvcray.events import Event, spans_of, temporal_iou
from dvcray.models.evaluator import Evaluator, SplitScores

if TYPE_CHECKING:
    from dvcray.storage.location import Location

GROUNDING_SCORES = {f"grounding_at_{iou}": iou / 100 for iou in (30, 50, 70)}
"""The IoU at which each score counts a true sentence as found."""


@dataclass(frozen=True)
class StagedEvents:
    """What SGR makes of one held-out video."""

    events: Sequence[Event]
    earlier: Mapping[str, Sequence[Event]]
    """The events had SGR stopped sooner, by the name of the stop."""
    grounded: Sequence[Event]
    """Where it puts the true sentences."""


class StagesEvaluator:
    """Adds grounding recall, and the scores at each earlier stop, as `cider_after_ground`."""

    def __init__(self, captions: Evaluator, events: Mapping[str, tuple[Event, ...]]) -> None:
        self._captions = captions
        self.events = events

    def statistics(self, results: Mapping[str, StagedEvents]) -> Mapping[str, Any]:
        by_stop: dict[str | None, dict[str, Sequence[Event]]] = defaultdict(dict)
        for video_id, staged in results.items():
            for stop, events in ((None, staged.events), *staged.earlier.items()):
                by_stop[stop][video_id] = events
        stops = {stop: self._captions.statistics(events) for stop, events in by_stop.items()}
        return {
            video_id: ({stop: each[video_id] for stop, each in stops.items()}, staged.grounded)
            for video_id, staged in results.items()
        }

    def aggregate(self, statistics: Mapping[str, Any]) -> SplitScores:
        by_stop = {
            stop: self._captions.aggregate({key: own[stop] for key, (own, _) in statistics.items()})
            for stop in next(iter(statistics.values()))[0]
        }
        final = by_stop.pop(None)
        found = [event for _, grounded in statistics.values() for event in grounded]
        true = [event for video_id in statistics for event in self.events[video_id]]
        scores = final.scores | grounding_recall(found, true)
        for stop, earlier in by_stop.items():
            scores |= {f"{name}_after_{stop}": score for name, score in earlier.scores.items()}
        return SplitScores(scores, final.signature)

    def save(self, results: Mapping[str, StagedEvents], file: "Location") -> None:
        self._captions.save({key: staged.events for key, staged in results.items()}, file)


def grounding_recall(found: Sequence[Event], true: Sequence[Event]) -> dict[str, float]:
    """Recall at 1 (0-100): the share of sentences whose span reaches each IoU with the true one."""
    pairs = zip(spans_of(found), spans_of(true), strict=True)
    ious = np.array([temporal_iou(ours[None], truth[None]).item() for ours, truth in pairs])
    return {
        name: 100 * float(np.mean(ious >= threshold)) if true else 0.0
        for name, threshold in GROUNDING_SCORES.items()
    }

"""Scores SGR at each of its stopping points, and its grounding of the true sentences."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dvcray.events import Event, spans_of
from dvcray.models.evaluator import Evaluator, SplitScores
from dvcray.models.sgr.recall import grounding_recall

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
        scores = dict(final.scores)
        found = spans_of(event for _, grounded in statistics.values() for event in grounded)
        true = spans_of(event for video_id in statistics for event in self.events[video_id])
        recalls = grounding_recall(found, true, [*GROUNDING_SCORES.values()]) if len(true) else {}
        scores |= {name: recalls.get(iou, 0.0) for name, iou in GROUNDING_SCORES.items()}
        for stop, earlier in by_stop.items():
            scores |= {f"{name}_after_{stop}": score for name, score in earlier.scores.items()}
        return SplitScores(scores, final.signature)

    def save(self, results: Mapping[str, StagedEvents], file: "Location") -> None:
        self._captions.save({key: staged.events for key, staged in results.items()}, file)

"""Repairs labels for training. Scoring always uses the labels as they are written."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from dvcray.annotations.words import split_words
from dvcray.events import Event


def mend_events(
    events: Iterable[Event], duration_seconds: float, tally: Counter[str], slack_seconds: float = 0
) -> tuple[Event, ...]:
    """Sorts the events, clips them to the video and drops unusable ones, counting in `tally`.

    An end within `slack_seconds` of the video's is clipped, and not counted.
    """
    kept = []
    for event in events:
        start, end = sorted((event.start_seconds, event.end_seconds))
        inside = max(start, 0.0), min(end, duration_seconds)
        if start == end:
            tally["left out for having no length"] += 1
        elif inside[0] >= inside[1]:
            tally["left out for lying outside the video"] += 1
        elif not split_words(event.sentence):
            tally["left out for having no words"] += 1
        else:
            if start != event.start_seconds:
                tally["with start and end swapped"] += 1
            if start < 0 or end > duration_seconds + slack_seconds:
                tally["clipped to the video"] += 1
            kept.append(replace(event, start_seconds=inside[0], end_seconds=inside[1]))
    return tuple(sorted(kept, key=lambda event: event.start_seconds))


def is_in_order(events: Iterable[Event]) -> bool:
    return all(a.start_seconds <= b.start_seconds for a, b in pairwise(events))


def describe_mending(tally: Counter[str]) -> str:
    return ", ".join(f"{count:,} {change}" for change, count in tally.most_common())

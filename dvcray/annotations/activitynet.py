"""The ActivityNet Captions format: `{id: {duration, timestamps, sentences}}`.

We add `"model_labelled": true` to a video that no person has gone through.
"""

import math
from collections.abc import Iterable
from typing import Any

from dvcray.annotations.subsets import Gatherer
from dvcray.annotations.times import parse_time
from dvcray.errors import InputError
from dvcray.events import AnnotatedVideo, Event

_SHAPE = '{"ID": {"duration": ..., "timestamps": [[START, END], ...], "sentences": [...]}}'


def parse_activitynet(document: Any, source: str) -> dict[str, AnnotatedVideo]:
    if not isinstance(document, dict) or not document:
        raise InputError(f"{source}: no videos found; annotations look like {_SHAPE}")
    gatherer = Gatherer()
    for video_id, entry in document.items():
        place = f"{source}: video {video_id!r}"
        events, duration = parse_video(entry, place)
        if not isinstance(mark := entry.get("model_labelled", False), bool):
            raise InputError(f"{place}: 'model_labelled' is true or false, not {mark!r:.40}")
        gatherer.add(place, video_id, events, duration, is_model_labelled=mark)
    return gatherer.subsets()[""]


def as_activitynet(videos: Iterable[AnnotatedVideo]) -> dict[str, Any]:
    return {
        video.id: {
            "duration": video.duration_seconds,
            "timestamps": [[event.start_seconds, event.end_seconds] for event in video.events],
            "sentences": [event.sentence for event in video.events],
        }
        | ({"model_labelled": True} if video.is_model_labelled else {})
        for video in videos
    }


def parse_seconds(value: Any, place: str) -> float:
    """A finite time, written as a number or as a string that holds one."""
    if isinstance(value, str) and ":" in value:
        return parse_time(value, place)
    try:
        seconds = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        seconds = math.nan
    if not math.isfinite(seconds):
        raise InputError(f"{place}: {value!r:.40} is not a finite number of seconds")
    return seconds


def parse_span(value: Any, place: str) -> tuple[float, float]:
    """A start and an end, in the order written."""
    if not isinstance(value, list) or len(value) != 2:
        raise InputError(f"{place}: a timestamp is [start, end], not {value!r:.40}")
    return parse_seconds(value[0], place), parse_seconds(value[1], place)


def parse_video(entry: Any, place: str) -> tuple[list[Event], float | None]:
    """Reads one video's events, and its duration in seconds if it has one."""
    for key in ("timestamps", "sentences"):
        if not isinstance(entry, dict) or key not in entry:
            raise InputError(f"{place} has no '{key}'; annotations look like {_SHAPE}")
    duration = entry.get("duration")
    duration = None if duration is None else parse_seconds(duration, f"{place}, duration")
    spans, sentences = entry["timestamps"], entry["sentences"]
    if not isinstance(spans, list) or not isinstance(sentences, list):
        raise InputError(f"{place}: 'timestamps' and 'sentences' must be lists")
    if len(spans) != len(sentences):
        raise InputError(f"{place} has {len(spans)} timestamps but {len(sentences)} sentences")
    events = []
    for number, (span, sentence) in enumerate(zip(spans, sentences, strict=True), 1):
        event_place = f"{place}, event {number}"
        if not isinstance(sentence, str):
            raise InputError(f"{event_place}: a sentence is text, not {sentence!r:.40}")
        events.append(Event(*parse_span(span, event_place), sentence))
    return events, duration

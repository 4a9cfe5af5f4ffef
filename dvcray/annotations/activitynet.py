"""The ActivityNet Captions format: `{id: {duration, timestamps, sentences}}`."""

import math
from collections.abc import Iterable
from typing import Any

from dvcray.errors import InputError
from dvcray.events import AnnotatedVideo, Event

_SHAPE = '{"ID": {"duration": ..., "timestamps": [[START, END], ...], "sentences": [...]}}'


def parse_activitynet(document: Any, source: str) -> dict[str, AnnotatedVideo]:
    if not isinstance(document, dict) or not document:
        raise InputError(f"{source}: no videos found; annotations look like {_SHAPE}")
    if isinstance(document.get("results"), dict) and "duration" not in document["results"]:
        raise InputError(f"{source}: these are predictions, and annotations are needed here")
    return {
        video_id: _parse_video(video_id, entry, f"{source}: video {video_id!r}")
        for video_id, entry in document.items()
    }


def as_activitynet(videos: Iterable[AnnotatedVideo]) -> dict[str, Any]:
    return {
        video.id: {
            "duration": video.duration_seconds,
            "timestamps": [[event.start_seconds, event.end_seconds] for event in video.events],
            "sentences": [event.sentence for event in video.events],
        }
        for video in videos
    }


def parse_seconds(value: Any, place: str) -> float:
    """A finite time, written as a number or as a string that holds one."""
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


def _parse_video(video_id: str, entry: Any, place: str) -> AnnotatedVideo:
    for key in ("duration", "timestamps", "sentences"):
        if not isinstance(entry, dict) or key not in entry:
            raise InputError(f"{place} has no '{key}'; annotations look like {_SHAPE}")
    duration = parse_seconds(entry["duration"], f"{place}, duration")
    if duration <= 0:
        raise InputError(f"{place}: the duration is {duration:g}, and must be above 0")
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
    return AnnotatedVideo(video_id, duration, tuple(events))

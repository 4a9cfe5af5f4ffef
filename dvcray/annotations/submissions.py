"""Predictions as JSON: the ActivityNet Challenge's submission format, or only its `results`.

We add `model_labelled`, which is about every video, and `reviewed`, which lists the exceptions.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dvcray.annotations.activitynet import parse_span
from dvcray.annotations.marks import MARK, has_confidences, parse_mark
from dvcray.errors import InputError
from dvcray.events import Event, match_ids
from dvcray.storage.formats import StoredFormat
from dvcray.storage.location import Location

FORMAT = StoredFormat("dvcray predictions file", 1)
CONFIDENCES = ("confidence", "sentence_confidence")
REVIEWED = "reviewed"
_SHAPE = '{"results": {"ID": [{"timestamp": [START, END], "sentence": "..."}, ...]}}'


@dataclass(frozen=True)
class Predictions:
    events: dict[str, list[Event]]
    model_labelled: set[str]
    """The ids of the videos that no person has gone through."""


def is_submission(document: Any) -> bool:
    """Tells predictions from annotations, in which a video may be named `results`."""
    if not isinstance(document, dict) or not document:
        return False
    if isinstance(results := document.get("results"), dict):
        return not results.keys() & {"duration", "timestamps"}
    return all(isinstance(events, list) for events in document.values())


def parse_submission(document: Any, file: Location) -> Predictions:
    if isinstance(document, dict) and "format" in document and "format_version" in document:
        FORMAT.content_of(document, file)
    results = document.get("results") if isinstance(document, dict) else None
    if not isinstance(results, dict):
        if not is_submission(document) or results:
            raise InputError(f"{file}: no 'results' by video; predictions look like {_SHAPE}")
        document = {"results": document}
    events = {
        video_id: _parse_events(entries, f"{file}: video {video_id!r}")
        for video_id, entries in document["results"].items()
    }
    return Predictions(events, _model_labelled(document, events, file))


def _model_labelled(
    document: dict[str, Any], events: dict[str, list[Event]], file: Location
) -> set[str]:
    if not parse_mark(document.get(MARK, any(map(has_confidences, events.values()))), str(file)):
        return set()
    if not isinstance(reviewed := document.get(REVIEWED, []), list):
        raise InputError(f"{file}: {REVIEWED!r} is a list of ids, not {reviewed!r:.40}")
    matches = match_ids(map(str, reviewed), events)
    if unknown := {*map(str, reviewed)} - matches.keys():
        raise InputError(f"{file}: {min(unknown)!r} is listed as {REVIEWED}, but is not a video")
    return events.keys() - matches.values()


def _parse_events(entries: Any, place: str) -> list[Event]:
    if not isinstance(entries, list):
        raise InputError(f"{place}: its events must be a list; predictions look like {_SHAPE}")
    return [
        parse_event(entry, f"{place}, event {number}") for number, entry in enumerate(entries, 1)
    ]


def parse_event(entry: Any, place: str) -> Event:
    if isinstance(entry, dict) and "caption" in entry:
        entry = {"sentence": entry["caption"]} | entry
    for key in ("timestamp", "sentence"):
        if not isinstance(entry, dict) or key not in entry:
            raise InputError(f"{place} has no '{key}'; predictions look like {_SHAPE}")
    if not isinstance(entry["sentence"], str):
        raise InputError(f"{place}: a sentence is text, not {entry['sentence']!r:.40}")
    start, end = parse_span(entry["timestamp"], place)
    confidences = (_parse_confidence(entry.get(name), place) for name in CONFIDENCES)
    return Event(start, end, entry["sentence"], *confidences)


def _parse_confidence(value: Any, place: str) -> float | None:
    if value is None:
        return None
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(confidence := float(value)):
            return confidence
    raise InputError(f"{place}: the confidence {value!r:.40} is not a finite number")

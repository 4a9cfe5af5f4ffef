"""Predictions files: the ActivityNet Challenge submission format, with a confidence per event."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from dvcray.annotations.activitynet import parse_span
from dvcray.errors import InputError
from dvcray.events import Event
from dvcray.json_files import read_json, require_format
from dvcray.storage import Location, PathLike

FORMAT, FORMAT_VERSION = "dvcray predictions file", 1
_HEADER = {
    "format": FORMAT,
    "format_version": FORMAT_VERSION,
    # The challenge's toolkits refuse a file without these two, and never read them.
    "version": "VERSION 1.0",
    "external_data": {"used": True, "details": "features from a pretrained backbone"},
}
_SHAPE = '{"results": {"ID": [{"timestamp": [START, END], "sentence": "..."}, ...]}}'


def read_predictions(file: PathLike) -> dict[str, list[Event]]:
    """Each video's events in file order, from our own files or anyone's."""
    location = Location.of(file)
    document = read_json(location)
    if isinstance(document, dict) and "format" in document and "format_version" in document:
        require_format(document, FORMAT, FORMAT_VERSION, location)
    results = document.get("results") if isinstance(document, dict) else None
    if not isinstance(results, dict):
        raise InputError(f"{location}: no 'results' by video; predictions look like {_SHAPE}")
    return {
        video_id: _parse_events(entries, f"{location}: video {video_id!r}")
        for video_id, entries in results.items()
    }


def write_predictions(file: PathLike, predictions: Mapping[str, Sequence[Event]]) -> None:
    write_predictions_stream(file, predictions.items())


def write_predictions_stream(file: PathLike, items: Iterable[tuple[str, Sequence[Event]]]) -> int:
    """Writes videos as they come, one a line, and counts them. The file appears whole or not."""
    location = Location.of(file)
    seen: set[str] = set()
    if location.is_folder():
        raise InputError(f"{location}: this is a folder, and a file is needed")
    with location.replacing() as draft:
        draft.write(json.dumps(_HEADER).removesuffix("}").encode() + b', "results": {')
        for video_id, events in items:
            place = f"{location}: video {video_id!r}"
            if video_id in seen:
                raise InputError(f"{place} comes twice, so one would be lost")
            try:
                entries = json.dumps(as_records(events), allow_nan=False)
            except ValueError:
                raise InputError(f"{place}: a time or a confidence is not finite") from None
            draft.write(f"{',' if seen else ''}\n{json.dumps(video_id)}: {entries}".encode())
            seen.add(video_id)
        draft.write(b"\n}}\n")
    return len(seen)


def predictions_text(predictions: Mapping[str, Sequence[Event]]) -> str:
    """A predictions file laid out for people to read."""
    results = {video_id: as_records(events) for video_id, events in predictions.items()}
    return json.dumps(_HEADER | {"results": results}, ensure_ascii=False, indent=2) + "\n"


def as_records(events: Sequence[Event]) -> list[dict[str, Any]]:
    return [_entry(event) for event in events]


def _entry(event: Event) -> dict[str, Any]:
    span = [float(event.start_seconds), float(event.end_seconds)]
    confidence = {} if event.confidence is None else {"confidence": float(event.confidence)}
    return {"timestamp": span, "sentence": event.sentence, **confidence}


def _parse_events(entries: Any, place: str) -> list[Event]:
    if not isinstance(entries, list):
        raise InputError(f"{place}: its events must be a list; predictions look like {_SHAPE}")
    return [
        _parse_event(entry, f"{place}, event {number}") for number, entry in enumerate(entries, 1)
    ]


def _parse_event(entry: Any, place: str) -> Event:
    for key in ("timestamp", "sentence"):
        if not isinstance(entry, dict) or key not in entry:
            raise InputError(f"{place} has no '{key}'; predictions look like {_SHAPE}")
    if not isinstance(entry["sentence"], str):
        raise InputError(f"{place}: a sentence is text, not {entry['sentence']!r:.40}")
    start, end = parse_span(entry["timestamp"], place)
    return Event(start, end, entry["sentence"], _parse_confidence(entry.get("confidence"), place))


def _parse_confidence(value: Any, place: str) -> float | None:
    if value is None:
        return None
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(confidence := float(value)):
            return confidence
    raise InputError(f"{place}: the confidence {value!r:.40} is not a finite number")

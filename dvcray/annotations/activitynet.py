"""JSON with an entry for each video, and the checks of values that all JSON formats share.

ActivityNet Captions has `{id: {duration, timestamps, sentences}}`, to which dvcray adds
`"model_labelled": true` for a video that no person has reviewed. YouCook2's original form is
`{"database": {id: {duration, subset, annotations}}}`.
"""

from collections.abc import Iterable
from typing import Any

from dvcray.annotations.subsets import Entries, Entry
from dvcray.annotations.times import parse_seconds, parse_span
from dvcray.errors import InputError
from dvcray.events import AnnotatedVideo, Event

_SHAPE = '{"ID": {"duration": ..., "timestamps": [[START, END], ...], "sentences": [...]}}'


def parse_activitynet(document: Any, source: str, needs_sentences: bool = True) -> Entries:
    if not isinstance(document, dict) or not document:
        raise InputError(f"{source}: no videos found; annotations look like {_SHAPE}")
    for video_id, entry in document.items():
        place = f"{source}: video {video_id!r}"
        events, duration = parse_video(entry, place, needs_sentences)
        if not isinstance(mark := entry.get("model_labelled", False), bool):
            raise InputError(f"{place}: 'model_labelled' is true or false, not {mark!r:.40}")
        yield Entry(place, video_id, events, duration, is_model_labelled=mark)


def parse_youcook2(database: dict[str, Any], source: str) -> Entries:
    """COIN's key is `annotation`. COIN and ActivityNet's actions have `label` for `sentence`."""
    for video_id, entry in database.items():
        place = f"{source}: video {video_id!r}"
        entry = entry if isinstance(entry, dict) else {}
        items: Any = entry.get("annotations", entry.get("annotation"))
        if not is_list_of(dict, items):
            raise InputError(f"{place} has no list of 'annotations', each a segment and a sentence")
        pairs = ((item.get("segment"), item.get("sentence", item.get("label"))) for item in items)
        duration, subset = parse_duration(entry, place), str(entry.get("subset") or "")
        yield Entry(place, video_id, parse_events(pairs, place), duration, subset)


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


def parse_video(entry: Any, place: str, needs_sentences: bool) -> tuple[list[Event], float | None]:
    """Reads one video's events, and its duration in seconds if it has one."""
    if not needs_sentences and isinstance(entry, dict) and type(entry.get("timestamps")) is list:
        entry = {"sentences": [""] * len(entry["timestamps"])} | entry
    for key in ("timestamps", "sentences"):
        if not isinstance(entry, dict) or key not in entry:
            raise InputError(f"{place} has no '{key}'; annotations look like {_SHAPE}")
    spans, sentences = entry["timestamps"], entry["sentences"]
    if not isinstance(spans, list) or not isinstance(sentences, list):
        raise InputError(f"{place}: 'timestamps' and 'sentences' must be lists")
    if len(spans) != len(sentences):
        raise InputError(f"{place} has {len(spans)} timestamps but {len(sentences)} sentences")
    return parse_events(zip(spans, sentences, strict=True), place), parse_duration(entry, place)


def parse_duration(entry: dict[str, Any], place: str) -> float | None:
    duration = entry.get("duration")
    return None if duration is None else parse_seconds(duration, f"{place}, duration")


def parse_events(pairs: Iterable[tuple[Any, Any]], place: str) -> list[Event]:
    """Reads each pair of a timestamp and a sentence."""
    return [parse_event(*pair, f"{place}, event {n}") for n, pair in enumerate(pairs, 1)]


def parse_event(timestamp: Any, sentence: Any, place: str) -> Event:
    if not isinstance(sentence, str):
        raise InputError(f"{place}: a sentence is text, not {sentence!r:.40}")
    return Event(*parse_span(timestamp, place), sentence)


def parse_objects(holder: dict[str, Any], key: str, place: str) -> list[dict[str, Any]]:
    """The list of objects under a key, which may be missing."""
    if not is_list_of(dict, items := holder.get(key) or []):
        raise InputError(f"{place}: {key!r} must be a list of objects, not {items!r:.40}")
    return items


def is_list_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)

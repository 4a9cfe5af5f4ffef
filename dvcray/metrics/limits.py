"""Size limits on the scorer's input, far above any real caption, and a check of its times."""

import math
from collections.abc import Mapping, Sequence

from dvcray.errors import InputError
from dvcray.events import Event

MAX_SENTENCE_CHARACTERS = 5_000
MAX_VIDEO_CHARACTERS = 250_000
MAX_EVENTS = 5_000
MAX_PAIRED_CHARACTERS = 10_000_000


def check_events(videos: Mapping[str, Sequence[Event]], source: str) -> None:
    for video_id, events in videos.items():
        place = f"{source}: video {video_id!r}"
        _require_at_most(len(events), MAX_EVENTS, "events", place)
        for number, event in enumerate(events, 1):
            if not (math.isfinite(event.start_seconds) and math.isfinite(event.end_seconds)):
                raise InputError(
                    f"{place}, event {number}: [{event.start_seconds}, {event.end_seconds}] "
                    "is not a finite span of seconds"
                )
            _require_at_most(
                len(event.sentence),
                MAX_SENTENCE_CHARACTERS,
                "characters in a sentence",
                f"{place}, event {number}",
            )
        num_characters = sum(len(event.sentence) for event in events)
        _require_at_most(num_characters, MAX_VIDEO_CHARACTERS, "characters in all", place)


def check_paragraphs(paragraphs: Mapping[str, str], source: str) -> None:
    for video_id, text in paragraphs.items():
        place = f"{source}: video {video_id!r}"
        _require_at_most(len(text), MAX_VIDEO_CHARACTERS, "characters in a paragraph", place)


def check_sentences(sentences: Sequence[str], role: str) -> None:
    for number, sentence in enumerate(sentences, 1):
        _require_at_most(len(sentence), MAX_SENTENCE_CHARACTERS, "characters", f"{role} {number}")


def check_pairs(num_characters: int, video_id: str) -> None:
    what = "characters in pairs of predicted and true sentences that overlap in time"
    _require_at_most(num_characters, MAX_PAIRED_CHARACTERS, what, f"video {video_id!r}")


def _require_at_most(count: int, limit: int, what: str, place: str) -> None:
    if count > limit:
        raise InputError(f"{place}: {count:,} {what} is over the scorer's limit of {limit:,}")

"""Turns cues, which end wherever a line was full, into timed sentences."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from dvcray.events import Event

Clock = Callable[[Event, float], float]
"""Gives the time at which a share of a cue's text has been said."""

_SOUND = re.compile(r"\[[^\[\]]{0,60}\]|^\([^()]{0,60}\)$|^\*[^*]{0,60}\*$|[\u266a\u266b]|>>")
_BREAK = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|vs)\.)(?<!\bMrs\.) (?=[^a-z])"
    r"|(?<=[\u3002\uff01\uff1f\u0964]) ?(?=.)"
)
_ENDED = re.compile(r"[.!?\u2026\u3002\uff01\uff1f\u0964][\"')\u201d]*$")
_PAUSE_SECONDS = 1.0
# Automatic captions have no punctuation, and must still be cut somewhere.
_LONGEST_JOIN_SECONDS = 10.0


def evenly(cue: Event, share: float) -> float:
    return cue.start_seconds + share * (cue.end_seconds - cue.start_seconds)


def sentences_of(cues: Iterable[Event], clock: Clock = evenly) -> list[Event]:
    """Splits cues at full stops, and joins those that run on. A note like [Music] is dropped."""
    sentences: list[Event] = []
    pieces = (piece for cue in cues for piece in _split(cue, clock))
    for piece in sorted(pieces, key=lambda each: each.start_seconds):
        if sentences and _runs_on(last := sentences[-1], piece):
            end, text = (
                max(last.end_seconds, piece.end_seconds),
                f"{last.sentence} {piece.sentence}",
            )
            sentences[-1] = replace(last, end_seconds=end, sentence=text)
        else:
            sentences.append(piece)
    return sentences


def _split(cue: Event, clock: Clock) -> Iterator[Event]:
    text = " ".join(_SOUND.sub(" ", cue.sentence.strip()).split())
    for first, after in pairwise([0, *(each.end() for each in _BREAK.finditer(text)), len(text)]):
        if any(map(str.isalnum, piece := text[first:after].strip())):
            yield Event(clock(cue, first / len(text)), clock(cue, after / len(text)), piece)


def _runs_on(last: Event, piece: Event) -> bool:
    return (
        not _ENDED.search(last.sentence)
        and piece.start_seconds - last.end_seconds < _PAUSE_SECONDS
        and piece.end_seconds - last.start_seconds <= _LONGEST_JOIN_SECONDS
    )

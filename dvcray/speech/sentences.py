"""Turns cues, which end wherever a line was full, into timed sentences."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from dvcray.events import Event
from dvcray.text.sentences import is_finished, sentence_spans

Clock = Callable[[Event, float], float]
"""Gives the time at which a share of a cue's text has been said."""

_SOUND = re.compile(r"\[[^\[\]]{0,60}\]|^\([^()]{0,60}\)$|^\*[^*]{0,60}\*$|[\u266a\u266b]|>>")
_PAUSE_SECONDS = 1.0
# Automatic captions have no punctuation, and must still be cut somewhere.
_LONGEST_JOIN_SECONDS = 10.0


def evenly(cue: Event, share: float) -> float:
    return cue.start_seconds + share * (cue.end_seconds - cue.start_seconds)


def sentences_of(cues: Iterable[Event], clock: Clock = evenly) -> list[Event]:
    """Splits one speaker's cues at full stops, and joins those that run on. [Music] is dropped."""
    sentences: list[Event] = []
    interjections = []
    for cue in _grown(sorted(cues, key=lambda each: each.start_seconds)):
        for piece in _split(cue, clock):
            if not (sentences and _runs_on(last := sentences[-1], piece)):
                sentences.append(piece)
            elif cue.end_seconds < last.end_seconds and is_finished(piece.sentence, "and"):
                # It is said during another's sentence, in a file that names no speakers.
                interjections.append(piece)
            else:
                end = max(last.end_seconds, piece.end_seconds)
                text = f"{last.sentence} {piece.sentence}"
                sentences[-1] = replace(last, end_seconds=end, sentence=text)
    return sorted(sentences + interjections, key=lambda each: each.start_seconds)


def _grown(cues: Iterable[Event]) -> list[Event]:
    """Live captions show a line again with each new word. Only its last form is kept."""
    grown: list[Event] = []
    for cue in cues:
        if grown and _repeats(cue, last := grown[-1]):
            grown[-1] = replace(cue, start_seconds=last.start_seconds)
        else:
            grown.append(cue)
    return grown


def _repeats(cue: Event, last: Event) -> bool:
    old, new = last.sentence.split(), cue.sentence.split()
    is_longer = 0 < len(old) < len(new) and new[: len(old)] == old
    return is_longer and _runs_on(last, cue)


def _split(cue: Event, clock: Clock) -> Iterator[Event]:
    text = " ".join(_SOUND.sub(" ", " ".join(cue.sentence.split())).split())
    for first, after in sentence_spans(text):
        if any(map(str.isalnum, piece := text[first:after].strip())):
            yield Event(clock(cue, first / len(text)), clock(cue, after / len(text)), piece)


def _runs_on(last: Event, piece: Event) -> bool:
    return (
        piece.start_seconds - last.end_seconds < _PAUSE_SECONDS
        and piece.end_seconds - last.start_seconds <= _LONGEST_JOIN_SECONDS
        and not is_finished(last.sentence, piece.sentence)
    )

"""Sorts a transcript's cues by who speaks, and takes the speakers' labels out of the text."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import accumulate

from dvcray.events import Event
from dvcray.speech.sentences import evenly

# Subtitles mark a new speaker with a dash or with chevrons, and often give no name.
_TURN = re.compile(r"(?:\A|\n|(?<=[.!?]) )(?=[-\u2013\u2014] ?[^\W\d])|(?=>>)|\n(?=[^:\n]{1,60}: )")
_TURN_MARK = re.compile(r"\s*(?:>>+|[-\u2013\u2014](?= ?[^\W\d]))\s*")
_TAG = re.compile(
    r"[\[(]?((?:speaker|spk)[ _]?(?:\d+|(?-i:[A-Z])|\?))(?:[\])]:?|:)|\[([^\[\]]{1,100})\] ?:", re.I
)
_NAME = re.compile(r"(\w[^:!?\n]{0,59})(?::\s|\uff1a)")
_HEADING = re.compile(r"(?:step|part|tip|note|warning|caution|important|attention)\b", re.I)


def cues_by_speaker(cues: Sequence[Event]) -> list[list[Event]]:
    """A cue with no label is by whoever spoke last."""
    names = _names_in(cues)
    spoken: dict[str | int, list[Event]] = defaultdict(list)
    speaker: str | int = ""
    for cue in sorted(cues, key=lambda each: each.start_seconds):
        turns = [turn for turn in _TURN.split(cue.sentence) if turn.strip()]
        total = sum(map(len, turns))
        for turn, after in zip(turns, accumulate(map(len, turns)), strict=True):
            span = evenly(cue, (after - len(turn)) / total), evenly(cue, after / total)
            if mark := _TURN_MARK.match(turn):
                speaker, turn = len(spoken), turn[mark.end() :]
            while label := _label_of(turn, names):
                speaker, turn = label[1] or label[2], turn[label.end() :].lstrip()
            spoken[speaker].append(Event(*span, turn))
    return [*spoken.values()]


def _label_of(turn: str, names: Collection[str]) -> re.Match[str] | None:
    if (tag := _TAG.match(turn)) or not (name := _NAME.match(turn)):
        return tag
    # Subtitles for the deaf set a name in capitals.
    stands_out = name[1].isupper() and not turn.isupper() and _is_like_a_name(name[1])
    return name if stands_out or name[1] in names else None


def _names_in(cues: Sequence[Event]) -> set[str]:
    """Words before a colon are names in a meeting's transcript, and text in most others."""
    found = (_NAME.match(_TAG.sub("", cue.sentence).lstrip()) for cue in cues)
    counts = Counter(name[1] for name in found if name and not _HEADING.match(name[1]))
    names = set(filter(_is_like_a_name, counts))
    if len(counts) < counts.total() == len(cues):
        return set(counts)
    num_named = sum(counts[name] for name in names)
    is_talk = sum(counts[name] > 1 for name in names) > 1 or num_named > max(len(cues) / 2, 1)
    return names if is_talk else set()


def _is_like_a_name(text: str) -> bool:
    words = text.split()
    is_capitalised = not (words[0][0].islower() or words[-1][0].islower())
    return len(words) <= 4 and text[0].isalpha() and is_capitalised and not _HEADING.match(text)

"""Tidies a language model's answers, and keeps neighbouring events from saying the same."""

import re
from collections.abc import Sequence
from dataclasses import replace

from dvcray.annotations.words import split_words
from dvcray.events import Event
from dvcray.models.frames import Candidate, Clip

_THINKING = re.compile(r"<think>.*?(</think>|$)", re.DOTALL)
_PREAMBLE = re.compile(r"\A(?:[-*#.\s]+|\d+[.)]\s|(?:Sure|Certainly|Okay)[!.,]|[^\n]*:\s*\n)*+")
# Not after an initial or a title, unless the answer ends there.
_END = re.compile(
    r"(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St|vs))(?<!\bMrs)[.!?](?=[\s\"*])"
    r"|[.!?]$|[\n\u3002\uff01\uff1f\u0964]"
)
_AFTERTHOUGHT = re.compile(r", (?=[a-z]+ing\b)")
_SAME_WORDS = 0.8
_FILLERS = {"a", "an", "the", "is", "are"}


def first_sentence(answer: str) -> str:
    """Gives an answer's first sentence, with no markup and with a full stop."""
    answer = _THINKING.sub("", answer[:4000]).replace("**", "").replace("\ufffd", "")
    text = " ".join(_END.split(_PREAMBLE.sub("", answer.strip()))[0].split()).strip(",;: ")
    text = text.replace('"', "") if text.count('"') % 2 else text
    return with_full_stop(text)


def without_afterthought(sentence: str) -> str:
    """Drops a last clause such as ", holding a phone", which a small model mostly invents."""
    return with_full_stop(_AFTERTHOUGHT.split(sentence)[0])


def with_full_stop(text: str) -> str:
    return (
        text
        if not text or _END.match(text[-1])
        else text + ("\u3002" if "\u3040" <= text[-1] <= "\u9fff" else ".")
    )


def settle(clips: Sequence[Clip], may_merge: bool) -> list[Event]:
    """An event that repeats its neighbour joins it, or else takes its next best sentence."""
    events: list[Event] = []
    for clip in clips:
        before = events[-1].sentence if events else ""
        if events and may_merge and _say_the_same(clip.candidates[0].sentence, before):
            confidence = max(events[-1].confidence or 0, clip.event.confidence or 0)
            events[-1] = replace(
                events[-1], end_seconds=clip.event.end_seconds, confidence=confidence
            )
            continue
        others = (each for each in clip.candidates if not _say_the_same(each.sentence, before))
        chosen: Candidate = next(others, clip.candidates[0])
        events.append(
            replace(clip.event, sentence=chosen.sentence, sentence_confidence=chosen.confidence)
        )
    return events


def _say_the_same(first: str, second: str) -> bool:
    ours, theirs = (set(split_words(sentence)) - _FILLERS for sentence in (first, second))
    return len(ours & theirs) >= _SAME_WORDS * len(ours | theirs)

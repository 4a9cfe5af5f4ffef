"""Tidies a language model's answers, and keeps neighbouring events from saying the same."""

import re
from collections.abc import Sequence
from dataclasses import replace

from dvcray.annotations.words import split_words
from dvcray.events import Event
from dvcray.models.frames import Candidate, Clip
from dvcray.text.sentences import sentence_spans

_THINKING = re.compile(r"<think>.*?(</think>|$)", re.DOTALL)
_PREAMBLE = re.compile(r"\A(?:[-*#.\s]+|\d+[.)]\s|(?:Sure|Certainly|Okay)[!.,]|[^\n]*:\s*\n)*+")
_ENDS = ".!?\u3002\uff01\uff1f\u0964"
_ENDS_IN_QUOTE = re.compile(rf'[{_ENDS}]"\Z')
_LINK = (
    r"(?:an?|the|his|her|its|their|in|on|at|to|into|onto|with|by|near|from|of|for|over|under|"
    r"up|down|around|through|towards?|away|behind|next|and)\b"
)
# English alone: "is", a verb in -s that follows a singular subject, or a posture.
_HAS_VERB = re.compile(
    rf"\b(?:is|are|has|standing|sitting|lying)\b|\AAn? (?:(?!{_LINK})[\w-]+ ){{1,3}}\w+[^\Ws']s\b"
)
_NO_PARTICIPLE = (
    r"(?:\w*thing|[^\Waeiouy]+ing|during|including|ceiling|building|painting|drawing|railing|"
    r"earring|awning|bedding|lighting|flooring|icing|frosting|dressing|pudding|morning|evening)\b"
)
_AFTERTHOUGHT = re.compile(
    rf"(?!{_NO_PARTICIPLE})(?:(?:hold|wear|carry)ing .*|[a-z]+ing(?: (?!and\b){_LINK}.*)?)"
)
_SAME_WORDS = 0.8
_FILLERS = {"a", "an", "the", "is", "are"}


def first_sentence(answer: str) -> str:
    """Gives an answer's first sentence, with no markup and with a full stop."""
    answer = _THINKING.sub("", answer[:4000]).replace("**", "").replace("\ufffd", "")
    line = " ".join(_PREAMBLE.sub("", answer.strip()).partition("\n")[0].split())
    text = next((line[:after] for _, after in sentence_spans(line)), "").strip(",;: ")
    # A quotation keeps its marks unless the sentence ends within it.
    text = text.replace('"', "") if text.count('"') % 2 or _ENDS_IN_QUOTE.search(text) else text
    return with_full_stop(text.rstrip(f"{_ENDS}* "))


def without_afterthought(sentence: str) -> str:
    """Drops last clauses such as ", holding a phone", which a small model mostly invents.

    What stays must have a verb of its own, so "A man, wearing a hat, riding a bike." is kept whole.
    """
    parts = sentence.removesuffix(".").split(", ")
    count = len(parts)
    while count > 1 and _AFTERTHOUGHT.fullmatch(parts[count - 1]):
        count -= 1
    kept = ", ".join(parts[:count])
    return with_full_stop(kept) if count < len(parts) and _HAS_VERB.search(kept) else sentence


def with_full_stop(text: str) -> str:
    return (
        text
        if not text or text[-1] in _ENDS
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

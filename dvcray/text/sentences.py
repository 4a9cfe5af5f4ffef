"""Finds where sentences end, for captions and for transcripts."""

import re
from itertools import pairwise

import sentencex

# Abbreviations that sentencex's English list lacks, and that seldom end a sentence.
_ABBREVIATION = re.compile(
    r"\b(?:approx|ca|tbsp?|tsp|oz|lbs?|sra|srta|mme|mlle|nr|bzw)\.\s*\Z", re.IGNORECASE
)
# Everyday words that the list has, such as the short names of Oklahoma and Maine.
_WORD = re.compile(
    r"\b(ok|me|may|miss|ill|ore|re|ll|arc|con|ref|reps|(?:no|art|fig)(?!\. ?\d))\.(?=\s)",
    re.IGNORECASE,
)
# It takes a mark that is never closed, as in a caption that stops short, for a part of the word.
_UNCLOSED = re.compile(r"(?<=[\w,:] )[\"'(\u201c](?=\w[^\"'()\u201c\u201d]*\Z)")
_LAST_WORDS_LENGTH = 40


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Gives each sentence's first index and the next one's. Together they cover the text."""
    edges, position = [0], 0
    text = _UNCLOSED.sub(" ", _WORD.sub(r"\1!", text))
    # Where there are capitals at all, a small letter shows that the sentence goes on.
    has_capitals = not text.islower()
    for sentence in filter(None, map(str.strip, sentencex.segment("en", text))):
        start = text.index(sentence, position)
        goes_on = (has_capitals and sentence[0].islower()) or _ABBREVIATION.search(
            text, max(start - _LAST_WORDS_LENGTH, 0), start
        )
        if position and not goes_on:
            edges.append(start)
        position = start + len(sentence)
    return [*pairwise([*edges, len(text)])] if text else []


def is_finished(text: str, following: str) -> bool:
    """Whether a sentence ends between two texts. The second may lack its capital."""
    joined = f"{text} {following[:1].upper()}{following[1:]}"
    return any(start == len(text) + 1 for start, _ in sentence_spans(joined))


def ends_in_abbreviation(text: str) -> bool:
    """Whether a sentence could go on after a full stop there, as after "Dr" or "6 p"."""
    word = re.split(r"[^\w.]", text)[-1].lower()
    return word[-1:].isalpha() and any(
        len(sentence_spans(f"{word}. {following}")) == 1 for following in ("and", "5")
    )

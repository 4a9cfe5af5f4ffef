"""Titles for spoken chapters: the phrases that are nearest in meaning to all that is said."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import numpy.typing as npt

from dvcray.events import Event, Floats
from dvcray.features.record import Stream, l2_normalised
from dvcray.speech.embedder import SentenceEmbedder
from dvcray.text.stop_words import STOP_WORDS
from dvcray.text.word_lists import stems

_MAX_PHRASE_WORDS, _NUM_PHRASES, _MAX_CANDIDATES = 3, 2, 200
# What the whole video is about sets no chapter apart. A phrase that recurs is no mishearing.
_VIDEO_WEIGHT, _COUNT_WEIGHT = 0.3, 0.12
_CLAUSE_MARKS = re.compile(r"[.,;:!?()\"\u2013\u2014\u3001\u3002\uff01\uff0c\uff1f]+(?!\d)")
# Amounts and everyday verbs are said often, and name no topic.
_NO_TOPIC = re.compile(
    r"(?:add|call|turn|start|keep|give|show|try|mix|seem|work|talk|need)(?:s|ed|ing)?|cause|"
    r"[\d\W]*|two|three|four|five|six|seven|eight|nine|ten|twenty|thirty|hundred|half|quarter|"
    r"couple|(?:second|minute|hour|cup|teaspoon|tablespoon)s?|times?"
)


def titles_of(speech: Stream, spans: Floats, embedder: SentenceEmbedder) -> list[str]:
    """Titles each of (chapters, 2) spans with words that were said, or gives it an empty one."""
    texts, middles = speech.texts or (), np.mean(speech.spans(), axis=0)
    vectors = speech.unit_rows() * np.array([*map(len, texts)], np.float32)[:, None]
    titles = []
    for start, end in spans:
        rows = np.flatnonzero((start <= middles) & (middles < end))
        own, whole = l2_normalised(np.stack([vectors[rows].sum(0), vectors.sum(0)]))
        phrases = [phrase for row in rows for phrase in _phrases(texts[row])]
        titles.append(_title(phrases, own - _VIDEO_WEIGHT * whole, embedder))
    return titles


def _phrases(sentence: str) -> Iterator[str]:
    """Yields every short run of words that holds no stop word, number or punctuation."""
    for clause in _CLAUSE_MARKS.split(sentence):
        run: list[str] = []
        for word in clause.split():
            head = re.split(r"['\u2019]", word.lower().strip("'\u2019"))[0]
            run = [] if head in STOP_WORDS or _NO_TOPIC.fullmatch(head) else [*run, word]
            for length in range(1, min(len(run), _MAX_PHRASE_WORDS) + 1):
                yield " ".join(run[-length:])


def _title(
    phrases: Sequence[str], topic: npt.NDArray[np.float32], embedder: SentenceEmbedder
) -> str:
    # A word that is ever in lower case had its capital only from starting a sentence.
    spellings = {phrase.lower(): phrase for phrase in sorted(phrases)}
    counts = dict(Counter(map(str.lower, phrases)).most_common(_MAX_CANDIDATES))
    candidates = [Event(0, 0, spellings[key]) for key in counts]
    scores = embedder.stream_of(candidates).unit_rows() @ topic
    chosen, taken = list[str](), set[str]()
    for row in np.argsort(-scores - _COUNT_WEIGHT * np.log([*counts.values()]), kind="stable"):
        words = stems(candidates[row].sentence.lower().split())
        if len(chosen) < _NUM_PHRASES and taken.isdisjoint(words):
            chosen.append(candidates[row].sentence)
            taken.update(words)
    return ", ".join(chosen)

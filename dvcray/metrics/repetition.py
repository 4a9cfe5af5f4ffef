"""How often captions repeat, which their scores hide."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from dvcray.annotations.words import split_words
from dvcray.events import Event

Videos = Mapping[str, Sequence[Event]]

_NUM_COMMONEST = 5


def repetition(predictions: Videos) -> dict[str, Any]:
    videos = [[" ".join(split_words(e.sentence)) for e in own] for own in predictions.values()]
    counts = Counter(sentence for sentences in videos for sentence in sentences)
    return {
        "sentences": counts.total(),
        "distinct": len(counts),
        "repeats": sum(len(sentences) - len(set(sentences)) for sentences in videos),
        "commonest": counts.most_common(_NUM_COMMONEST),
    }


def distinct_share(predictions: Videos) -> float:
    """The percentage of sentences that are distinct, whatever their case and punctuation."""
    counts = repetition(predictions)
    return float(100 * counts["distinct"] / max(counts["sentences"], 1))

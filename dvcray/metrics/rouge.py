"""ROUGE-L (Lin, 2004), weighted as in the COCO caption tools."""

from collections.abc import Sequence

_BETA = 1.2


def rouge_l(hypothesis: str, reference: str) -> float:
    """Gives ROUGE-L from 0 to 1, for two tokenised texts."""
    # Unlike BLEU and CIDEr, the published tool keeps "1 1/2", with its no-break space, whole.
    ours, theirs = hypothesis.split(" "), reference.split(" ")
    num_common = longest_common_subsequence(ours, theirs)
    if not num_common:
        return 0.0
    precision, recall = num_common / len(ours), num_common / len(theirs)
    return (1 + _BETA**2) * precision * recall / (recall + _BETA**2 * precision)


def longest_common_subsequence(first: Sequence[str], second: Sequence[str]) -> int:
    """Finds the length by the bit-parallel method (Hyyrö, 2004)."""
    places: dict[str, int] = {}
    for place, word in enumerate(first):
        places[word] = places.get(word, 0) | 1 << place
    row = all_places = (1 << len(first)) - 1
    for word in second:
        if matched := row & places.get(word, 0):
            row = ((row + matched) | (row - matched)) & all_places
    return len(first) - row.bit_count()

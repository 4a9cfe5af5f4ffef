"""Paragraph scores: each video's sentences as one text, scored over the whole set."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from dvcray.errors import InputError
from dvcray.events import Event
from dvcray.metrics.bleu import NUM_BLEU_STATISTICS, bleu_scores, bleu_statistics
from dvcray.metrics.cider import Frequencies, cider_of_part
from dvcray.metrics.meteor.scoring import NUM_METEOR_STATISTICS, meteor_scores, meteor_statistics
from dvcray.metrics.ngrams import Items
from dvcray.metrics.ragged import Floats, Ints, batches, offsets_of
from dvcray.storage.json_files import read_json
from dvcray.storage.location import Location, PathLike

PARAGRAPH_NAMES = ("paragraph_bleu_4", "paragraph_meteor", "paragraph_cider")
NUM_PARAGRAPH_STATISTICS = NUM_BLEU_STATISTICS + NUM_METEOR_STATISTICS + 3
_CHARACTERS_PER_PART = 500_000
_WORD = re.compile(r"[a-zA-Z]+")
_SHAPE = '{"ID": "All its sentences, as one text."}'


def read_paragraphs(file: PathLike) -> dict[str, str]:
    location = Location.of(file)
    document = read_json(location)
    if not isinstance(document, dict) or not document:
        raise InputError(f"{location}: no videos found; paragraphs look like {_SHAPE}")
    for video_id, text in document.items():
        if not isinstance(text, str):
            raise InputError(
                f"{location}: video {video_id!r}: a paragraph is text, not {text!r:.40}; "
                f"paragraphs look like {_SHAPE}"
            )
    return document


def join_sentences(events: Iterable[Event]) -> str:
    return " ".join(event.sentence for event in events)


class ParagraphScorer:
    """Holds every video's reference paragraphs, since CIDEr's weights come from all of them."""

    def __init__(self, files: Sequence[Mapping[str, str]]) -> None:
        self.references: dict[str, list[str]] = {}
        for file in files:
            for video_id, text in file.items():
                self.references.setdefault(video_id, []).append(_letters_only(text))

    def statistics(self, videos: Mapping[str, Sequence[Event]]) -> Floats:
        """A row a video, and rows add up.

        Each has BLEU's statistics, METEOR's, a 1 if METEOR could not align it, its CIDEr and a 1.
        """
        statistics = np.zeros((len(videos), NUM_PARAGRAPH_STATISTICS))
        rows = {key: row for row, key in enumerate(videos) if key in self.references}
        if rows:
            hypotheses = [_letters_only(join_sentences(videos[key])) for key in rows]
            references = [self.references[key] for key in rows]
            items = Items(hypotheses, references)
            statistics[list(rows.values())] = np.column_stack(
                (
                    bleu_statistics(items),
                    _meteor_within_limit(hypotheses, references),
                    cider_of_part(items, self._frequencies),
                    np.ones(len(rows)),
                )
            )
        return statistics

    @cached_property
    def _frequencies(self) -> Frequencies:
        references = list(self.references.values())
        sizes = [sum(map(len, texts)) for texts in references]
        parts = (references[part] for part in batches(sizes, _CHARACTERS_PER_PART))
        return Frequencies.of(Items([""] * len(part), part) for part in parts)


def paragraph_scores(statistics: Floats) -> dict[str, float]:
    """The scores of a sum of videos' statistics, less METEOR if any paragraph is past its limit."""
    bleu, meteor, (_, cider, num_videos) = np.split(statistics, [NUM_BLEU_STATISTICS, -3])
    values = bleu_scores(bleu)[-1], meteor_scores(meteor), cider / (num_videos or 1)
    scores = dict(zip(PARAGRAPH_NAMES, map(float, values), strict=True))
    if num_unaligned(statistics):
        del scores["paragraph_meteor"]
    return scores


def num_unaligned(statistics: Floats) -> int:
    """How many of the summed paragraphs have too many possible word matches for METEOR."""
    return int(statistics[-3])


def _meteor_within_limit(hypotheses: list[str], references: list[list[str]]) -> Ints:
    """METEOR's statistics and a 0, or zeros and a 1 for a paragraph that is past its limit."""
    try:
        return np.pad(_best_meteor_statistics(hypotheses, references), ((0, 0), (0, 1)))
    except InputError:
        if not (half := len(hypotheses) // 2):
            return np.array([[0] * NUM_METEOR_STATISTICS + [1]])
        halves = slice(half), slice(half, None)
        return np.vstack([_meteor_within_limit(hypotheses[h], references[h]) for h in halves])


def _best_meteor_statistics(hypotheses: list[str], references: list[list[str]]) -> Ints:
    """Aligns each hypothesis with the reference that scores best. The first wins a tie."""
    statistics = meteor_statistics(
        [(ours, text) for ours, texts in zip(hypotheses, references, strict=True) for text in texts]
    )
    scores = meteor_scores(statistics)
    offsets = offsets_of(np.fromiter(map(len, references), np.int64)).tolist()
    return statistics[[start + scores[start:end].argmax() for start, end in pairwise(offsets)]]


def _letters_only(text: str) -> str:
    return " ".join(_WORD.findall(text)).lower()

"""Paragraph scores: each video's sentences as one text, scored over the whole set."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from dvcray.errors import InputError
from dvcray.events import Event
from dvcray.json_files import read_json
from dvcray.metrics.bleu import NUM_BLEU_STATISTICS, bleu_scores, bleu_statistics
from dvcray.metrics.captions import Floats
from dvcray.metrics.cider import Cider
from dvcray.metrics.meteor.scoring import MeteorStatistics, best_meteor_statistics, meteor_score
from dvcray.metrics.ngrams import count_ngrams
from dvcray.storage import Location, PathLike

PARAGRAPH_NAMES = ("paragraph_bleu_4", "paragraph_meteor", "paragraph_cider")
NUM_PARAGRAPH_STATISTICS = NUM_BLEU_STATISTICS + len(MeteorStatistics._fields) + 2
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

    def statistics(self, video_id: str, events: Sequence[Event]) -> Floats:
        """BLEU's statistics, METEOR's, the CIDEr score and a count of one. These add up."""
        if video_id not in self.references:
            return np.zeros(NUM_PARAGRAPH_STATISTICS)
        hypothesis, references = _letters_only(join_sentences(events)), self.references[video_id]
        ours, theirs = count_ngrams(hypothesis), [count_ngrams(text) for text in references]
        meteor = best_meteor_statistics(hypothesis, references)
        return np.array(
            [*bleu_statistics(ours, theirs), *meteor, self._cider.score(ours, theirs), 1]
        )

    @cached_property
    def _cider(self) -> Cider:
        return Cider([list(map(count_ngrams, texts)) for texts in self.references.values()])


def paragraph_scores(statistics: Sequence[float]) -> list[float]:
    """The PARAGRAPH_NAMES, from a sum of videos' statistics."""
    bleu, (*meteor, cider, num_videos) = (
        statistics[:NUM_BLEU_STATISTICS],
        statistics[NUM_BLEU_STATISTICS:],
    )
    return [bleu_scores(bleu)[-1], meteor_score(meteor), cider / (num_videos or 1)]


def _letters_only(text: str) -> str:
    return " ".join(_WORD.findall(text)).lower()

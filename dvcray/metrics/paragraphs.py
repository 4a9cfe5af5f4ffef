"""Paragraph scores: each video's sentences as one text, scored over the whole set."""

import logging
from collections.abc import Sequence
from itertools import compress, pairwise

import numpy as np

from dvcray.errors import InputError
from dvcray.events import Floats
from dvcray.metrics.bleu import NUM_BLEU_STATISTICS, bleu_scores, bleu_statistics
from dvcray.metrics.cider import cider_of_part
from dvcray.metrics.limits import MAX_VIDEO_CHARACTERS, require_at_most
from dvcray.metrics.meteor.scoring import NUM_METEOR_STATISTICS, meteor_scores, meteor_statistics
from dvcray.metrics.metric import Metric, VideoBatch
from dvcray.metrics.ngrams import Items
from dvcray.metrics.ragged import offsets_of
from dvcray.metrics.references import join_sentences, letters_only
from dvcray.storage.json_files import read_json
from dvcray.storage.location import Location

log = logging.getLogger(__name__)

_SHAPE = '{"ID": "All its sentences, as one text."}'


class Paragraphs(Metric):
    names = ("paragraph_bleu_4", "paragraph_meteor", "paragraph_cider")

    def statistics(self, batch: VideoBatch) -> Floats:
        """Each row has the CIDEr, BLEU's statistics, METEOR's (NaN past its limit), and a 1."""
        paragraphs = batch.references.paragraphs
        statistics = np.zeros((len(batch.videos), NUM_BLEU_STATISTICS + NUM_METEOR_STATISTICS + 2))
        if videos := {row: v for row, v in enumerate(batch.videos) if v.id in paragraphs}:
            hypotheses = [letters_only(join_sentences(video.events)) for video in videos.values()]
            references = [paragraphs[video.id] for video in videos.values()]
            items = Items(hypotheses, references)
            statistics[list(videos)] = np.column_stack(
                (
                    cider_of_part(items, batch.references.paragraph_frequencies),
                    bleu_statistics(items),
                    _best_meteor_statistics(hypotheses, references),
                    np.ones(len(videos)),
                )
            )
        return statistics

    def scores(self, totals: Floats, num_videos: float) -> dict[str, float]:
        """Leaves METEOR out if any paragraph is past its limit."""
        [cider], bleu, meteor, [num_paragraphs] = np.split(totals, [1, 1 + NUM_BLEU_STATISTICS, -1])
        values = bleu_scores(bleu)[-1], meteor_scores(meteor), cider / (num_paragraphs or 1)
        scores = zip(self.names, values, strict=True)
        return {name: 100 * float(score) for name, score in scores if not np.isnan(score)}


def warn_of_unaligned(video_ids: Sequence[str], statistics: Floats) -> None:
    is_unaligned = np.isnan(statistics.sum(axis=1))
    if unaligned := list(compress(video_ids, is_unaligned)):
        others = f", as do {len(unaligned) - 1:,} more" if unaligned[1:] else ""
        log.warning(
            f"paragraph_meteor is left out: the paragraph of video {unaligned[0]!r} (its sentences,"
            f" joined) matches its reference in too many ways for METEOR to align{others}"
        )


def read_paragraphs(file: Location) -> dict[str, str]:
    document = read_json(file)
    if not isinstance(document, dict) or not document:
        raise InputError(f"{file}: no videos found; paragraphs look like {_SHAPE}")
    for video_id, text in document.items():
        place = f"{file}: video {video_id!r}"
        if not isinstance(text, str):
            raise InputError(
                f"{place}: a paragraph is text, not {text!r:.40}; paragraphs look like {_SHAPE}"
            )
        require_at_most(len(text), MAX_VIDEO_CHARACTERS, "characters in a paragraph", place)
    return document


def _best_meteor_statistics(hypotheses: list[str], references: list[list[str]]) -> Floats:
    """Aligns each hypothesis with its best reference. The first wins a tie, and NaN always wins."""
    sides = zip(hypotheses, references, strict=True)
    pairs = [(hypothesis, text) for hypothesis, texts in sides for text in texts]
    statistics = meteor_statistics(pairs, strict=False)
    scores = meteor_scores(statistics)
    offsets = offsets_of(np.fromiter(map(len, references), np.int64)).tolist()
    return statistics[[start + scores[start:end].argmax() for start, end in pairwise(offsets)]]

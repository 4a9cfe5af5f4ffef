"""Text to search: speech in overlapping passages, and captions one by one."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import numpy.typing as npt

from dvcray.events import Event, Floats, spans_of
from dvcray.features.record import Stream, l2_normalised
from dvcray.retrieval.moments import Moments
from dvcray.retrieval.terms import terms_of

_PASSAGE_SECONDS, _STRIDE_SECONDS = 40.0, 20.0


def speech_moments(speech: Stream, runs: Sequence[slice] | None = None) -> Moments:
    """Makes a moment of each run of sentences, which by default are the stream's passages."""
    runs = list(passages_of(speech)) if runs is None else runs
    texts, (starts, ends) = speech.texts or (), speech.spans()
    # A short sentence, such as "Okay.", says little about its passage.
    weighted = speech.unit_rows() * np.array([*map(len, texts)], np.float32)[:, None]
    return _moments(
        np.array([(starts[run.start], ends[run].max()) for run in runs]).reshape(-1, 2),
        np.array([weighted[run].sum(0) for run in runs]).reshape(-1, weighted.shape[1]),
        [" ".join(texts[run]) for run in runs],
    )


def caption_moments(events: Sequence[Event], vectors: npt.NDArray[np.float16]) -> Moments:
    return _moments(spans_of(events), vectors, [event.sentence for event in events])


def in_pieces(speech: Stream) -> Stream:
    """Divides each long sentence evenly by its words, as a cue with no punctuation may need."""
    rows, starts, ends, texts = [], [], [], []
    for row, (text, start, end) in enumerate(zip(speech.texts or (), *speech.spans(), strict=True)):
        words = text.split() or [""]
        count = min(math.ceil((end - start) / _STRIDE_SECONDS), len(words))
        for number in range(count):
            rows.append(row)
            starts.append(start + (end - start) * number / count)
            ends.append(start + (end - start) * (number + 1) / count)
            first, after = (len(words) * edge // count for edge in (number, number + 1))
            texts.append(" ".join(words[first:after]))
    order = np.argsort(starts, kind="stable")
    firsts, lasts = np.array([starts, ends], np.float32)[:, order]
    return Stream(speech.features[rows][order], firsts, lasts, tuple(texts[n] for n in order))


def passages_of(speech: Stream) -> Iterator[slice]:
    """Yields runs of whole sentences. They overlap, so that a topic is whole in one of them."""
    starts, ends = speech.spans()
    first, reached = 0, 0
    while reached < len(starts):
        after = first + 1
        while after < len(starts) and ends[after] - starts[first] <= _PASSAGE_SECONDS:
            after += 1
        if after > reached:
            yield slice(first, reached := after)
        first = min(after, int(starts.searchsorted(starts[first] + _STRIDE_SECONDS)))


def _moments(spans: Floats, vectors: npt.NDArray[np.floating], texts: Sequence[str]) -> Moments:
    unit = l2_normalised(vectors.astype(np.float32)).astype(np.float16)
    return Moments(spans.round(3), unit, [*map(terms_of, texts)])

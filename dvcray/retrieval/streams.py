"""The three things that can be searched: a table's frames, its speech, and a file's captions."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from dvcray.events import Event, Floats
from dvcray.features.record import Stream
from dvcray.features.spec import DEFAULT_TEXT_ENCODER, StreamSpec
from dvcray.features.table import FeatureTable
from dvcray.retrieval.hits import FrameScale, Hit
from dvcray.retrieval.index import Match, MomentIndex
from dvcray.retrieval.moments import Moments, moments_of
from dvcray.retrieval.passages import caption_moments, in_pieces, passages_of, speech_moments
from dvcray.retrieval.queries import embed_queries
from dvcray.retrieval.shards import Shard
from dvcray.retrieval.terms import QueryTerms
from dvcray.speech.embedder import sentence_embedder
from dvcray.storage.location import Location

log = logging.getLogger(__name__)

_WORDS_SHARE = 0.6
_CLEAR_SCORE = 0.5
# Passages overlap, as do a whole and its parts, and only the best of those may be a hit.
_MATCHES_PER_HIT = 5


def frame_hits(
    table: FeatureTable, stream: StreamSpec, text: str, top: int, device: str
) -> tuple[list[Hit], FrameScale | None]:
    """Ranks all moments by their cosine with the query."""

    def make(ids: Iterable[str]) -> Iterator[Moments]:
        return (moments_of(v.streams[stream.name], v.duration_seconds) for v in table.read(ids))

    def score(shard: Shard) -> Floats:
        cosines = shard.cosines(query)
        sums[:] += np.r_[(shard.counts == 0).sum(), len(cosines), cosines.sum(), cosines @ cosines]
        return cosines

    [query], sums = embed_queries([text], stream, device), np.zeros(4)
    matches = MomentIndex(table.location, "frames", _keys(table, stream), make).best(score, top)
    num_bare, count, total, squares = sums.tolist()
    if num_bare:
        log.warning(f"{num_bare:,.0f} of {len(table.entries):,} videos have no features to search")
    if not matches:
        return [], None
    scale = FrameScale(mean := total / count, max(squares / count - mean**2, 0) ** 0.5)
    return [Hit(match.video, *match.span, match.score) for match in matches], scale


def speech_hits(table: FeatureTable, text: str, top: int, device: str) -> list[Hit]:
    stream = table.spec.speech
    assert stream

    def make(ids: Iterable[str]) -> Iterator[Moments]:
        return (speech_moments(in_pieces(v.streams[stream.name])) for v in table.read(ids))

    if lacking := table.ids_without(stream.name):
        log.warning(f"{len(lacking):,} of {len(table.entries):,} videos were never transcribed")
    index = MomentIndex(table.location, "speech", _keys(table, stream), make)
    query = _TextQuery(text, stream, index, device)
    by_video = _without_overlaps(index.best(query.scores, _MATCHES_PER_HIT * top), top)
    return [
        _spoken_hit(match, speech, query)
        for video in table.read(by_video)
        for speech in [in_pieces(video.streams[stream.name])]
        for match in by_video[video.id]
    ]


def caption_hits(
    table: FeatureTable,
    file: Location,
    captions: Mapping[str, Sequence[Event]],
    text: str,
    top: int,
    device: str,
) -> list[Hit]:
    """Captions are embedded by the table's text encoder, or else by the default one."""
    stream = table.spec.speech or StreamSpec("captions", 1, backbone=DEFAULT_TEXT_ENCODER)
    embedder = sentence_embedder(stream, device)

    def make(ids: Iterable[str]) -> Iterator[Moments]:
        return (caption_moments(captions[k], embedder.stream_of(captions[k]).features) for k in ids)

    def key_of(video_id: str) -> str:
        written = [(e.start_seconds, e.end_seconds, e.sentence) for e in captions[video_id]]
        return _digest(embedder.spec.revision, video_id, written)

    keys = {key_of(video_id): video_id for video_id in captions}
    index = MomentIndex(table.location, f"captions-{_digest(file.uri)}", keys, make)
    matches = index.best(_TextQuery(text, stream, index, device).scores, _MATCHES_PER_HIT * top)

    def sentence_of(match: Match) -> str:
        return captions[match.video][match.number].sentence

    return [
        Hit(match.video, *match.span, match.score, stream="captions", text=sentence_of(match))
        for own in _without_overlaps(matches, top, sentence_of).values()
        for match in own
    ]


class _TextQuery:
    """Scores a text by its meaning, and by the weighted share of the query's words that it has."""

    def __init__(self, text: str, stream: StreamSpec, index: MomentIndex, device: str) -> None:
        [self._vector] = (
            sentence_embedder(stream, device).stream_of([Event(0, 0, text)]).unit_rows()
        )
        self._terms = QueryTerms.of(text)
        counts, num_texts = np.zeros(len(self._terms.hashes), np.int64), 0
        for shard in index.shards():
            counts += np.bincount(self._terms.found_in(shard.terms)[1], minlength=len(counts))
            num_texts += len(shard.spans)
        self._shares = self._terms.shares(counts, num_texts)

    def scores(self, shard: Shard) -> Floats:
        places, which = self._terms.found_in(shard.terms)
        owners = shard.num_terms.cumsum().searchsorted(places, "right")
        words = np.bincount(owners, self._shares[which], len(shard.spans))
        return _WORDS_SHARE * words + (1 - _WORDS_SHARE) * shard.cosines(self._vector)


def _without_overlaps(
    matches: Sequence[Match], top: int, text_of: Callable[[Match], str] = lambda _: ""
) -> dict[str, list[Match]]:
    """Keeps the best of the matches that overlap and have one text, by video."""
    kept: dict[str, list[Match]] = defaultdict(list)
    for match in matches:
        (start, end), own = match.span, kept[match.video]
        spans = (other.span for other in own if text_of(other) == text_of(match))
        if not any(start < last and first < end for first, last in spans):
            own.append(match)
            if not (top := top - 1):
                break
    return kept


def _spoken_hit(match: Match, speech: Stream, query: _TextQuery) -> Hit:
    """Narrows a passage to one of its sentences, if that alone is a better and a clear match."""
    passage = [*passages_of(speech)][match.number]
    runs = [passage, *(slice(row, row + 1) for row in range(passage.start, passage.stop))]
    options = Shard.of("", speech_moments(speech, runs))
    scores = query.scores(options)
    best = scores.argmax() if scores.max() >= _CLEAR_SCORE else 0
    said = " ".join((speech.texts or ())[runs[best]])
    start, end = options.spans[best].tolist()
    return Hit(match.video, start, end, float(scores[best]), stream="speech", text=said)


def _keys(table: FeatureTable, stream: StreamSpec) -> dict[str, str]:
    return {f"{stream.name} {table.fingerprint([key])}": key for key in table.durations}


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]

"""Events, annotated videos and temporal IoU: the words that every other part uses."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import numpy.typing as npt

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".flv", ".wmv"),
    *(".3gp", ".ogv", ".mxf", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
)
AUDIO_SUFFIXES = (".mp3", ".m4a", ".wav", ".flac", ".aac", ".ogg", ".opus")
# The prefix is added and never stripped, since an id may itself begin with `v_`.
_PREFIXES = (("", ""), ("v_", ""), ("", "v_"))
_LEADING_ZEROS = re.compile(r"^((?:v_)*)0++(?=\d*$)")


@dataclass(frozen=True, slots=True)
class Event:
    """A sentence about a span of a video. Only predicted events have confidences."""

    start_seconds: float
    end_seconds: float
    sentence: str
    confidence: float | None = None
    """That the span is an event."""
    sentence_confidence: float | None = None
    """That the sentence is true of it. Only models with a vision-language model give one."""


@dataclass(frozen=True, slots=True)
class AnnotatedVideo:
    id: str
    duration_seconds: float | None
    """Subtitles and most tables do not give one."""
    events: tuple[Event, ...]
    is_model_labelled: bool = field(default=False, compare=False)
    """Whether its events are a model's, which no person has gone through."""


def spans_of(events: Iterable[Event]) -> npt.NDArray[np.float64]:
    """(events, 2) starts and ends, in seconds."""
    spans = [(event.start_seconds, event.end_seconds) for event in events]
    return np.array(spans, dtype=np.float64).reshape(-1, 2)


def temporal_iou(
    first: npt.NDArray[np.float64], second: npt.NDArray[np.float64]
) -> npt.NDArray[np.float64]:
    """(m, n) IoU between (m, 2) and (n, 2) starts and ends, as the challenge toolkits have it.

    Their epsilon puts an exact hit on a threshold just below it.
    """
    start, end = first[:, :1], first[:, 1:]
    other_start, other_end = second[:, 0], second[:, 1]
    overlap = np.maximum(0.0, np.minimum(end, other_end) - np.maximum(start, other_start))
    hull = np.maximum(end, other_end) - np.minimum(start, other_start)
    union = np.minimum(hull, end - start + other_end - other_start)
    iou: npt.NDArray[np.float64] = overlap / (union + 1e-8)
    return iou


def id_of(name: str) -> str:
    """A video's id, from that id or from its file's name or path."""
    name = name.strip()
    if name.lower().endswith(VIDEO_SUFFIXES):
        return re.split(r"[/\\]", name)[-1].rpartition(".")[0]
    return name


def bare_id(video_id: str) -> str:
    """The id without ActivityNet's `v_` prefix, which some files of one data set lack."""
    return video_id.removeprefix("v_")


def match_ids(wanted: Iterable[str], available: Iterable[str]) -> dict[str, str]:
    """Finds each wanted id's spelling among the available ones.

    An exact match wins. Otherwise they may differ by one `v_` prefix, a video file's extension, the
    encoding of accents, or the leading zeros that a spreadsheet drops, if only one id fits. No
    available id is given out twice, and ids with no match are left out.
    """
    wanted, available = list(wanted), set(available)
    matches = _match(wanted, available, _PREFIXES)
    if len(matches) < len(wanted) and any(key.startswith("v_v_") for key in (*wanted, *available)):
        # With videos `a` and `v_a`, one side's `v_a` is the other's `a`: more matches show that.
        others = (_match(wanted, available, (first, *_PREFIXES)) for first in _PREFIXES[1:])
        matches = max(matches, *others, key=len)
    return {video_id: matches[video_id] for video_id in wanted if video_id in matches}


def _match(
    wanted: list[str], available: set[str], prefixes: Sequence[tuple[str, str]]
) -> dict[str, str]:
    """Matches in rounds, from the strictest spelling to the loosest."""
    matches: dict[str, str] = {}
    spellers: tuple[Callable[[str], str], ...] = (str, _loosely)
    for spell, (our_prefix, their_prefix) in product(spellers, prefixes):
        if not (unmatched := [video_id for video_id in wanted if video_id not in matches]):
            break
        spellings: dict[str, list[str]] = {}
        for video_id in available.difference(matches.values()):
            spellings.setdefault(their_prefix + spell(video_id), []).append(video_id)
        for video_id in unmatched:
            if len(options := spellings.get(our_prefix + spell(video_id), [])) == 1:
                matches[video_id] = options.pop()
    return matches


def _loosely(video_id: str) -> str:
    return _LEADING_ZEROS.sub(r"\1", unicodedata.normalize("NFC", id_of(video_id)))

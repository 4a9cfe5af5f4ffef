"""The core types for events and annotated videos, temporal IoU, and matching of video ids."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import numpy.typing as npt

log = logging.getLogger(__name__)

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".flv", ".wmv"),
    *(".3gp", ".ogv", ".mxf", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
)
AUDIO_SUFFIXES = (".mp3", ".m4a", ".wav", ".flac", ".aac", ".ogg", ".opus")
# The prefix is added and never stripped, since an id may itself begin with `v_`.
_PREFIXES = (("", ""), ("v_", ""), ("", "v_"))
_LEADING_ZEROS = re.compile(r"^((?:v_)*)0++(?=\d*$)")

Floats = npt.NDArray[np.float64]
VideoPath = tuple[str, ...]
"""The folders above a video, as far as they are known, and then its name without the suffix."""


class LocatedId(str):
    """A video's id that remembers the path by which a label named it, for `match_ids`."""

    path: VideoPath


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


def spans_of(events: Iterable[Event]) -> Floats:
    """(events, 2) starts and ends, in seconds."""
    spans = [(event.start_seconds, event.end_seconds) for event in events]
    return np.array(spans, dtype=np.float64).reshape(-1, 2)


def contains(outer: Event, inner: Event) -> bool:
    """Whether `inner` is a part of `outer`: it lies within it, and is shorter."""
    margins = inner.start_seconds - outer.start_seconds, outer.end_seconds - inner.end_seconds
    return min(margins) >= 0 and max(margins) > 0


def parts_of(events: Sequence[Event]) -> list[list[int]]:
    """Lists the events that each one contains, by index. An event that has any is a whole."""
    starts, ends = spans_of(events).T
    within = (np.flatnonzero((starts >= e.start_seconds) & (ends <= e.end_seconds)) for e in events)
    return [
        [row for row in rows.tolist() if contains(event, events[row])]
        for event, rows in zip(events, within, strict=True)
    ]


def temporal_iou(first: Floats, second: Floats) -> Floats:
    """(m, n) IoU between (m, 2) and (n, 2) starts and ends, as the challenge toolkits have it.

    Their epsilon puts an exact hit on a threshold just below it.
    """
    start, end = first[:, :1], first[:, 1:]
    other_start, other_end = second[:, 0], second[:, 1]
    overlap = np.maximum(0.0, np.minimum(end, other_end) - np.maximum(start, other_start))
    hull = np.maximum(end, other_end) - np.minimum(start, other_start)
    union = np.minimum(hull, end - start + other_end - other_start)
    iou: Floats = overlap / (union + 1e-8)
    return iou


def id_of(name: str) -> str:
    """A video's id, from that id or from its file's name or path."""
    name = name.strip()
    if name.lower().endswith(VIDEO_SUFFIXES):
        return re.split(r"[/\\]", name)[-1].rpartition(".")[0]
    return name


def path_of(name: object) -> VideoPath:
    """Splits an id, or a file's path or URI."""
    if isinstance(name, LocatedId):
        return name.path
    *folders, last = re.split(r"[/\\]", unicodedata.normalize("NFC", str(name)))
    if last.lower().endswith(VIDEO_SUFFIXES + AUDIO_SUFFIXES):
        last = last.rpartition(".")[0]
    return (*(folder for folder in folders if folder not in ("", ".", "..")), last)


def distinct_ids(paths: Iterable[VideoPath], taken: Collection[str] = ()) -> dict[VideoPath, str]:
    """Names each video, with as few folders in front as tell it apart from its namesakes."""
    paths = set(paths)
    ids: dict[VideoPath, str] = {}
    depth = 1
    while len(ids) < len(paths):
        counts = Counter(path[-depth:] for path in paths)
        for path in paths - ids.keys():
            video_id = "/".join(path[-depth:])
            if depth >= len(path) or (counts[path[-depth:]] == 1 and video_id not in taken):
                ids[path] = video_id
        depth += 1
    return ids


def located(video_id: str, path: VideoPath) -> str:
    """Attaches the path to the id, if it has folders that the id lacks."""
    if len(path) <= len(path_of(video_id)):
        return video_id
    with_path = LocatedId(video_id)
    with_path.path = path
    return with_path


def bare_id(video_id: str) -> str:
    """The id without ActivityNet's `v_` prefix, which some files of one data set lack."""
    return video_id.removeprefix("v_")


def match_ids(
    wanted: Iterable[str], available: Iterable[str], file_of: Callable[[str], object] = lambda _: ""
) -> dict[str, str]:
    """Finds each wanted id's spelling among the available ones, whose files `file_of` may give.

    Videos that share a name are told apart by their folders. For any other, an exact match wins.
    Otherwise ids may differ by one `v_` prefix, a video file's extension, the encoding of accents,
    or the leading zeros that a spreadsheet drops, if only one id fits. No available id is given out
    twice, and ids with no match are left out.
    """
    wanted, available = list(wanted), set(available)
    shared = {path_of(key)[-1] for key in (*wanted, *available) if "/" in id_of(key)}
    groups: dict[str, tuple[_Paths, _Paths]] = defaultdict(lambda: ({}, {}))
    for key in wanted if shared else ():
        if (path := path_of(key))[-1] in shared:
            groups[path[-1]][0][key] = path
    for key in sorted(available) if shared else ():
        if (name := path_of(key)[-1]) in groups:
            groups[name][1][key] = path_of(file_of(key) or key)

    matches: dict[str, str] = {}
    doubts: list[str] = []
    for ours, theirs in groups.values():
        matches |= _match_namesakes(ours, theirs, doubts)
    # A bare name that its folders did not settle must not be matched by its spelling either.
    unsettled = [key for key in wanted if key not in matches and not _is_among(key, shared)]
    free = {key for key in available - set(matches.values()) if not _is_among(key, shared)}
    for key, known in _match_spellings(unsettled, free).items():
        if isinstance(key, LocatedId) or isinstance(known, LocatedId):
            our_path, their_path = path_of(key), path_of(file_of(known) or known)
            if not _agree(our_path[:-1], their_path[:-1]):
                doubts.append(f"{_shown(our_path)} is taken for {_shown(their_path)}")
        matches[key] = known
    if doubts:
        more = f", and {len(doubts) - 1:,} more names are in doubt" * (len(doubts) > 1)
        log.warning(f"{doubts[0]}{more}. A path such as FOLDER/NAME.mp4 says which video is meant")
    return {key: matches[key] for key in wanted if key in matches}


_Paths = dict[str, VideoPath]


def _match_namesakes(ours: _Paths, theirs: _Paths, doubts: list[str]) -> dict[str, str]:
    """Pairs the ids of videos that have one name, and adds to `doubts` where folders do not say."""
    matches = _match_folders(ours, theirs)
    ours = {key: path for key, path in ours.items() if key not in matches}
    taken = set(matches.values())
    theirs = {key: path for key, path in theirs.items() if key not in taken}
    ours_fitting, theirs_fitting = _fitting(ours), _fitting(theirs)
    for key in sorted(ours, key=lambda key: (key not in theirs, "/" not in key)):
        path = ours[key]
        if not (fits := [each for each in theirs_fitting(path) if each in theirs]):
            continue
        known = next((each for each in fits if each == key), fits[0])
        rivals = [each for each in ours_fitting(theirs[known]) if each not in matches]
        has_label_path = isinstance(key, LocatedId) or isinstance(known, LocatedId)
        # A table's first video of a name keeps the bare id, so labels made for it stay valid.
        if known == key or (matches and not fits[1:] and not rivals[1:]):
            if known != key or fits[1:] or rivals[1:] or has_label_path:
                doubts.append(f"{_shown(path)} is taken for {_shown(theirs[known])}")
            matches[key] = known
            del theirs[known]
        elif fits[1:] or rivals[1:]:
            vague, options = (key, fits) if fits[1:] else (known, rivals)
            doubts.append(f"{vague!r} could be {options[0]!r} or {options[1]!r}, and is left out")
    return matches


def _match_folders(ours: _Paths, theirs: _Paths) -> dict[str, str]:
    """Pairs the videos whose paths end alike, from the most folders in common to one."""
    matches: dict[str, str] = {}
    for depth in range(max(map(len, ours.values())), 1, -1):
        taken = set(matches.values())
        endings: dict[VideoPath, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, (paths, done) in enumerate([(ours, matches), (theirs, taken)]):
            for key, path in paths.items():
                if len(path) >= depth and key not in done:
                    endings[path[-depth:]][side].append(key)
        for keys, known in endings.values():
            # Each folder in an id is there because a namesake differs in no nearer one.
            is_deep_enough = all(id_of(key).count("/") < depth for key in keys + known)
            if len(keys) == len(known) == 1 and is_deep_enough:
                matches[keys[0]] = known[0]
    return matches


def _fitting(paths: _Paths) -> Callable[[VideoPath], list[str]]:
    """Indexes ids, to list those whose paths `_agree` with a given one."""
    longer, whole = defaultdict(list), defaultdict(list)
    for key, path in paths.items():
        whole[path].append(key)
        for start in range(1, len(path)):
            longer[path[start:]].append(key)
    return lambda path: longer[path] + [key for i in range(len(path)) for key in whole[path[i:]]]


def _is_among(key: str, shared_names: Collection[str]) -> bool:
    return bool(shared_names) and "/" not in id_of(key) and path_of(key)[-1] in shared_names


def _agree(first: VideoPath, second: VideoPath) -> bool:
    """Whether one path is the end of the other."""
    return all(ours == theirs for ours, theirs in zip(first[::-1], second[::-1], strict=False))


def _shown(path: VideoPath) -> str:
    return repr("/".join(path))


def _match_spellings(wanted: list[str], available: set[str]) -> dict[str, str]:
    matches = _match(wanted, available, _PREFIXES)
    if len(matches) < len(wanted) and any(key.startswith("v_v_") for key in (*wanted, *available)):
        # With videos `a` and `v_a`, one side's `v_a` is the other's `a`: more matches show that.
        others = (_match(wanted, available, (first, *_PREFIXES)) for first in _PREFIXES[1:])
        matches = max(matches, *others, key=len)
    return matches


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

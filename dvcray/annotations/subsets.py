"""Gathers the entries of any format into videos, and videos into subsets such as `train`."""

import logging
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import NamedTuple

from dvcray.errors import InputError
from dvcray.events import AnnotatedVideo, Event, VideoPath, distinct_ids, id_of, located, path_of

log = logging.getLogger(__name__)

Subsets = dict[str, dict[str, AnnotatedVideo]]
"""Videos by id, by subset. A file with no subsets has one whose name is empty."""

_SUBSETS = {
    "training": "train",
    "validation": "val",
    "valid": "val",
    "dev": "val",
    "testing": "test",
}


def canonical_subset(name: str) -> str:
    name = name.strip().lower()
    return _SUBSETS.get(name, name)


def all_videos(subsets: Subsets) -> dict[str, AnnotatedVideo]:
    return {key: video for videos in subsets.values() for key, video in videos.items()}


class Entry(NamedTuple):
    """What one place in a file, such as a row, says about a video. Every format yields these."""

    place: str
    name: str
    events: list[Event]
    duration_seconds: float | None = None
    subset: str = ""
    is_model_labelled: bool = False


Entries = Iterable[Entry]


@dataclass
class _Draft:
    spelling: str
    subset: str
    path: VideoPath
    duration_seconds: float | None = None
    events: list[Event] = field(default_factory=list)
    is_model_labelled: bool = False


def gather(entries: Entries) -> Subsets:
    """Videos come in order of first mention, and their events in order of the file."""
    drafts: dict[str, _Draft] = {}
    by_loose_id: dict[str, str] = {}
    for place, name, events, duration_seconds, subset, is_model_labelled in entries:
        name = unicodedata.normalize("NFC", name)
        if not (video_id := id_of(name)):
            raise InputError(f"{place}: the video's id is empty; repeat it on every row")
        name, subset = name.strip(), canonical_subset(subset)
        loosely = unicodedata.normalize("NFKC", video_id).casefold().rstrip(".")
        twin = by_loose_id.setdefault(loosely, video_id)
        path = (video_id,) if name == video_id else (*path_of(name)[:-1], video_id)
        key = "/".join(path)
        if twin != video_id and key not in drafts:
            log.warning(f"{place}: {video_id!r} and {twin!r} are taken for two videos")
        draft = drafts.setdefault(key, _Draft(name, subset, path))
        if name != video_id:
            file_names = {PureWindowsPath(each).name for each in (name, draft.spelling)}
            if draft.spelling != key and len(file_names) > 1:
                raise InputError(f"{place}: {name} and {draft.spelling} have one id; rename one")
            draft.spelling = name
        if draft.subset != subset:
            raise InputError(
                f"{place}: video {video_id!r} is in the subset {subset!r} here and in "
                f"{draft.subset!r} before; each video may be in only one"
            )
        if duration_seconds is not None:
            if duration_seconds <= 0:
                raise InputError(
                    f"{place}: the duration is {duration_seconds:g}, and must be above 0"
                )
            if draft.duration_seconds not in (None, duration_seconds):
                raise InputError(
                    f"{place}: video {video_id!r} lasts {duration_seconds:g} s here and "
                    f"{draft.duration_seconds:g} s before"
                )
            draft.duration_seconds = duration_seconds
        draft.events += events
        draft.is_model_labelled |= is_model_labelled

    subsets: Subsets = {}
    ids = distinct_ids((draft.path for draft in drafts.values()), taken=drafts)
    for draft in drafts.values():
        key = located(ids[draft.path], draft.path)
        subsets.setdefault(draft.subset, {})[key] = AnnotatedVideo(
            key, draft.duration_seconds, tuple(draft.events), draft.is_model_labelled
        )
    return subsets

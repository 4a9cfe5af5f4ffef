"""Gathers events into videos, and videos into subsets such as `train`."""

import logging
import unicodedata
from dataclasses import dataclass, field
from pathlib import PureWindowsPath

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


@dataclass
class _Draft:
    spelling: str
    subset: str
    path: VideoPath
    duration_seconds: float | None = None
    events: list[Event] = field(default_factory=list)
    is_model_labelled: bool = False


class Gatherer:
    """Videos come in order of first mention, and their events in order of the file."""

    def __init__(self) -> None:
        self._drafts: dict[str, _Draft] = {}
        self._by_loose_id: dict[str, str] = {}

    def add(
        self,
        place: str,
        name: str,
        events: list[Event],
        duration_seconds: float | None = None,
        subset: str = "",
        is_model_labelled: bool = False,
    ) -> None:
        name = unicodedata.normalize("NFC", name)
        if not (video_id := id_of(name)):
            raise InputError(f"{place}: the video's id is empty; repeat it on every row")
        name, subset = name.strip(), canonical_subset(subset)
        loosely = unicodedata.normalize("NFKC", video_id).casefold().rstrip(".")
        twin = self._by_loose_id.setdefault(loosely, video_id)
        path = (video_id,) if name == video_id else (*path_of(name)[:-1], video_id)
        key = "/".join(path)
        if twin != video_id and key not in self._drafts:
            log.warning(f"{place}: {video_id!r} and {twin!r} are taken for two videos")
        draft = self._drafts.setdefault(key, _Draft(name, subset, path))
        if name != video_id:
            if draft.spelling != key and _file_name(draft.spelling) != _file_name(name):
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

    def subsets(self) -> Subsets:
        subsets: Subsets = {}
        ids = distinct_ids((draft.path for draft in self._drafts.values()), taken=self._drafts)
        for draft in self._drafts.values():
            key = located(ids[draft.path], draft.path)
            video = AnnotatedVideo(
                key, draft.duration_seconds, tuple(draft.events), draft.is_model_labelled
            )
            subsets.setdefault(draft.subset, {})[key] = video
        return subsets


def _file_name(path: str) -> str:
    return PureWindowsPath(path).name

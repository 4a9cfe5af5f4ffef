"""The one way in for annotations."""

import logging
from typing import Any

from dvcray.annotations.activitynet import parse_activitynet
from dvcray.annotations.charades import parse_charades
from dvcray.annotations.records import parse_json_lines, parse_records
from dvcray.annotations.subsets import Subsets, canonical_subset
from dvcray.annotations.subtitles import SUFFIXES, read_subtitles
from dvcray.annotations.tables import parse_table
from dvcray.annotations.text import read_text
from dvcray.annotations.youcook2 import parse_youcook2
from dvcray.errors import InputError
from dvcray.events import AnnotatedVideo
from dvcray.json_files import read_json
from dvcray.storage import Location, PathLike

log = logging.getLogger(__name__)

_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")


def read_annotations(source: PathLike, subset: str | None = None) -> dict[str, AnnotatedVideo]:
    """The videos by id, as published. `annotations.mending` makes them fit to train on.

    Of a file with several subsets, `FILE#NAME` picks one. Otherwise `subset` does, if it is given.
    """
    location, named = Location.of(source), None
    if "#" in location.name and not location.is_file() and not location.is_folder():
        uri, _, named = location.uri.rpartition("#")
        location = Location(uri)
    subsets = _read(location)
    if not any(subsets.values()):
        raise InputError(f"{location}: no videos found")
    wanted = named or (subset if len(subsets) > 1 else None)
    if wanted is None:
        if subset and not subsets.keys() & {"", subset}:
            log.warning(
                f"{location}: it is used for {subset!r}, but its subset is {min(subsets)!r}"
            )
        return {key: video for videos in subsets.values() for key, video in videos.items()}
    if "" in subsets and len(subsets) > 1:
        raise InputError(f"{location}: video {min(subsets[''])!r} has no subset, and others do")
    if (videos := subsets.get(canonical_subset(wanted))) is None:
        known = ", ".join(filter(None, subsets)) or "none"
        raise InputError(
            f"{location}: it has no subset {wanted!r}; its subsets are {known}, and "
            f"{location.name}#NAME picks one"
        )
    if not named:
        sizes = ", ".join(f"{name} {len(each):,}" for name, each in subsets.items())
        log.info(
            f"{location}: using its subset {wanted!r} (videos: {sizes}); "
            f"{location.name}#NAME picks another"
        )
    return videos


def _read(location: Location) -> Subsets:
    name, source = location.name.lower(), str(location)
    if name.endswith(SUFFIXES) or location.is_folder():
        return {"": read_subtitles(location)}
    if name.endswith(_WORKBOOKS):
        raise InputError(f"{location}: workbooks are not read; save the sheet as CSV UTF-8")
    if name.endswith((".jsonl", ".ndjson")):
        return parse_json_lines(read_text(location), source)
    if name.endswith((".csv", ".tsv", ".tab", ".txt")):
        text = read_text(location)
        if name.endswith(".txt") and "##" in text:
            return parse_charades(text, source)
        return parse_table(text, source)
    return _parse_json(read_json(location), source)


def _parse_json(document: Any, source: str) -> Subsets:
    if isinstance(document, list):
        return parse_records((f"{source}: entry {n}", each) for n, each in enumerate(document, 1))
    if isinstance(document, dict) and isinstance(document.get("database"), dict):
        return parse_youcook2(document["database"], source)
    return {"": parse_activitynet(document, source)}

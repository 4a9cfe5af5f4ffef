"""Reads annotations and predictions in any format, and picks a subset of them."""

import logging
import re
from dataclasses import replace
from functools import partial
from typing import Any

from dvcray.annotations.activitynet import parse_activitynet, parse_youcook2
from dvcray.annotations.boris import is_boris, parse_boris
from dvcray.annotations.chapters import is_info, parse_chapters, video_beside
from dvcray.annotations.elan import is_elan, parse_elan
from dvcray.annotations.folders import read_folder, video_named_by
from dvcray.annotations.label_studio import is_export, parse_export, refuse_flat_export
from dvcray.annotations.marks import MARK, REVIEWED, has_confidences, with_recorded_marks
from dvcray.annotations.plain_text import is_timeline, parse_charades, parse_timelines
from dvcray.annotations.predictions import (
    FORMAT,
    is_submission,
    parse_prediction_table,
    parse_submission,
)
from dvcray.annotations.records import parse_json_lines, parse_records
from dvcray.annotations.subsets import Entries, Subsets, all_videos, canonical_subset, gather
from dvcray.annotations.subtitles import SUFFIXES, parse_subtitles
from dvcray.annotations.tables import parse_table, possible_tables
from dvcray.annotations.text import MAX_TEXT_BYTES, decode
from dvcray.annotations.via import is_via, parse_via
from dvcray.annotations.workbooks import WORKBOOK_SUFFIXES, parse_workbook
from dvcray.errors import InputError
from dvcray.events import AnnotatedVideo, Event
from dvcray.storage.json_files import parse_json
from dvcray.storage.location import Location, PathLike

log = logging.getLogger(__name__)

_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
_JSON_LINES = (".jsonl", ".ndjson")
_TABLES = (".csv", ".tsv", ".tab", ".txt")
_KINDS = ", ".join([".json", *_JSON_LINES, *_TABLES, *WORKBOOK_SUFFIXES, ".parquet", *SUFFIXES])
# In UTF-8, UTF-16 or UTF-32, with or without a byte order mark.
_JSON_START = re.compile(rb'[\xef\xbb\xbf\xfe\xff\0\s]*(\[[\0\s]*)?\{[\0\s]*"')


def read_annotations(
    source: PathLike, subset: str | None = None, needs_sentences: bool = True
) -> dict[str, AnnotatedVideo]:
    """The videos by id, as they are written. `annotations.mending` repairs them for training.

    Of a file with several subsets, `FILE#NAME` picks one. Otherwise `subset` does, if it is given.
    `FILE#reviewed` leaves out the videos that are model-labelled. Unless it `needs_sentences`, a
    file may hold spans alone.
    """
    return _without_confidences(_pick(*_open(source, None, needs_sentences), subset))


def read_labels_or_predictions(
    source: PathLike, fps: float | None = None
) -> dict[str, AnnotatedVideo]:
    """Reads as `read_annotations` does, but keeps confidences. `fps` is for Label Studio."""
    location, subsets, named = _open(source, fps)
    if len(subsets) > 1 and not named:
        log.warning(
            f"{location}: its subsets ({', '.join(subsets)}) are merged; {location.name}#NAME "
            "picks one"
        )
    return _pick(location, subsets, named, None)


def _open(
    source: PathLike, fps: float | None, needs_sentences: bool = True
) -> tuple[Location, Subsets, str | None]:
    """Reads `FILE` or `FILE#NAME`. Also returns NAME, if that subset is still to be picked."""
    location, named = Location.of(source), None
    if "#" in location.name and not location.is_file() and not location.is_folder():
        uri, _, named = location.uri.rpartition("#")
        location = Location(uri)
    subsets = _read(location, fps, named, needs_sentences)
    if not any(subsets.values()):
        raise InputError(f"{location}: no videos found")
    if named != REVIEWED or named in subsets:
        return location, subsets, named
    reviewed = {
        name: {key: video for key, video in videos.items() if not video.is_model_labelled}
        for name, videos in subsets.items()
    }
    if not any(reviewed.values()):
        raise InputError(
            f"{location}: all of its videos are model-labelled, so none is reviewed. "
            f"{_how_to_review(location)}"
        )
    return location, reviewed, None


def _how_to_review(location: Location) -> str:
    remedies = {
        "JSON": f'set "{MARK}" to false for each video that a person has gone through, or add '
        f'"{REVIEWED}": ["ID", ...] beside "results"; in Label Studio, submit the tasks',
        "a table": f"put false in the column {MARK} on every row of each video that a person has "
        "gone through; if there is no such column, add it, with true on the other rows",
    }
    kind = "JSON" if location.name.lower().endswith(".json") else "a table"
    return " ".join(
        f"In {k}, {remedies[k]}." for k in (remedies if location.is_folder() else [kind])
    )


def _pick(
    location: Location, subsets: Subsets, named: str | None, subset: str | None
) -> dict[str, AnnotatedVideo]:
    wanted = named or (subset if len(subsets) > 1 else None)
    if wanted is None:
        if subset and not subsets.keys() & {"", subset}:
            log.warning(
                f"{location}: it is used for {subset!r}, but its subset is {min(subsets)!r}"
            )
        every = all_videos(subsets)
        if subset and 0 < (count := sum(v.is_model_labelled for v in every.values())) < len(every):
            log.info(
                f"{location}: {count:,} of its {len(every):,} videos are model-labelled; "
                f"{location.name}#{REVIEWED} leaves those out"
            )
        return every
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


def _without_confidences(videos: dict[str, AnnotatedVideo]) -> dict[str, AnnotatedVideo]:
    for key, video in videos.items():
        if has_confidences(video.events):
            events = tuple(Event(e.start_seconds, e.end_seconds, e.sentence) for e in video.events)
            videos[key] = replace(video, events=events)
    return videos


def read_predictions(source: PathLike) -> dict[str, list[Event]]:
    """Reads each video's events in file order, from dvcray's files or another tool's."""
    location = Location.of(source)
    if location.is_folder():
        videos = _without_confidences(read_folder(location, _read))
    else:
        content = location.read_bytes(MAX_TEXT_BYTES)
        if _is_json(content, location):
            document = parse_json(content, str(location))
            return {entry.name: entry.events for entry in parse_submission(document, location)}
        if (entries := parse_prediction_table(content, location)) is not None:
            return {entry.name: entry.events for entry in entries}
        videos = all_videos(_parse_text(content, location))
    return {key: list(video.events) for key, video in videos.items()}


def _read(
    location: Location,
    fps: float | None = None,
    sheet: str | None = None,
    needs_sentences: bool = True,
) -> Subsets:
    if location.is_folder():
        return {"": read_folder(location, partial(_read, needs_sentences=needs_sentences))}
    content = location.read_bytes(MAX_TEXT_BYTES)
    if _is_json(content, location):
        document = parse_json(content, str(location))
        return gather(_parse_json(document, location, fps, needs_sentences))
    if (entries := parse_prediction_table(content, location)) is not None:
        return gather(entries)
    return _parse_text(content, location, sheet, needs_sentences)


def _is_json(content: bytes, file: Location) -> bool:
    """Checks the content too, since JSON predictions may be stored under any name."""
    name = file.name.lower()
    if name.endswith(_JSON_LINES):
        return content.startswith(f'{{"format": "{FORMAT.name}"'.encode())
    return name.endswith(".json") or bool(_JSON_START.match(content))


def _parse_text(
    content: bytes, file: Location, sheet: str | None = None, needs_sentences: bool = True
) -> Subsets:
    name, source = file.name.lower(), str(file)
    parse_any_table = partial(_parse_any_table, needs_sentences=needs_sentences)
    if name.endswith(WORKBOOK_SUFFIXES):
        return parse_workbook(content, file, sheet, parse_any_table)
    if name.endswith(_OTHER_WORKBOOKS):
        raise InputError(f"{file}: this kind of workbook is not read; save it as .xlsx or CSV")
    if not name.endswith((*SUFFIXES, *_JSON_LINES, *_TABLES)):
        advice = "; from ELAN, export tab-delimited text" * name.endswith(".eaf")
        raise InputError(
            f"{file}: this kind of file is not read; the kinds are {_KINDS} and folders of "
            f"captions{advice}"
        )
    text = decode(content, file)
    if name.endswith(SUFFIXES):
        video = AnnotatedVideo(video_named_by(file), None, parse_subtitles(text, source))
        return {"": with_recorded_marks(file, {video.id: video})}
    if name.endswith(_JSON_LINES):
        return gather(parse_json_lines(text, source, needs_sentences))
    if name.endswith(".txt") and is_timeline(text, source):
        return {"": with_recorded_marks(file, all_videos(gather(parse_timelines(text, source))))}
    return gather(parse_any_table(text, source, may_be_charades=name.endswith(".txt")))


def _parse_any_table(
    text: str, source: str, needs_sentences: bool, may_be_charades: bool = False
) -> Entries:
    refuse_flat_export(re.findall(r"\w+", text[:10_000].partition("\n")[0]), source)
    tables = possible_tables(text, source)
    for is_export_of, parse in (is_elan, parse_elan), (is_via, parse_via), (is_boris, parse_boris):
        if table := next(filter(is_export_of, tables), None):
            return parse(table)
    if may_be_charades and "##" in text:
        return parse_charades(text, source)
    return parse_table(tables, source, needs_sentences)


def _parse_json(document: Any, file: Location, fps: float | None, needs_sentences: bool) -> Entries:
    source = str(file)
    if is_export(document):
        return parse_export(document, source, fps)
    if isinstance(document, list):
        if document and isinstance(document[0], dict):
            refuse_flat_export(document[0], source)
        placed = ((f"{source}: entry {n}", each) for n, each in enumerate(document, 1))
        return parse_records(placed, needs_sentences)
    if isinstance(document, dict) and isinstance(document.get("database"), dict):
        return parse_youcook2(document["database"], source)
    if isinstance(document, dict) and document.keys() >= {"project", "attribute", "metadata"}:
        raise InputError(f"{file}: this is a VIA project; export its temporal segments as CSV")
    if isinstance(document, dict) and document.keys() >= {"observations", "behaviors_conf"}:
        raise InputError(f"{file}: this is a BORIS project; export its aggregated events")
    if is_info(document):
        return parse_chapters([(source, video_beside(file.name), document)], source)
    if is_submission(document):
        return parse_submission(document, file)
    return parse_activitynet(document, source, needs_sentences)

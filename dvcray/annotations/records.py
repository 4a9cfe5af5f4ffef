"""JSON Lines, or a JSON list. Each record is an event, a query's windows, or a whole video."""

from collections.abc import Iterable
from typing import Any

from dvcray.annotations.activitynet import parse_video
from dvcray.annotations.chapters import is_info, parse_chapters
from dvcray.annotations.columns import Column, find_columns, lacking, refuse_frames
from dvcray.annotations.marks import parse_mark
from dvcray.annotations.rows import Row, parse_rows, row_of
from dvcray.annotations.subsets import Entries, Entry
from dvcray.annotations.text import numbered_lines
from dvcray.annotations.times import parse_span
from dvcray.errors import InputError
from dvcray.storage.json_files import parse_json


def parse_json_lines(text: str, source: str, needs_sentences: bool = True) -> Entries:
    lines = numbered_lines(text, source)
    placed = ((place, parse_json(line, place)) for place, line in lines if line.strip())
    return parse_records(placed, needs_sentences)


def parse_records(placed: Iterable[tuple[str, Any]], needs_sentences: bool = True) -> Entries:
    records = [(place, flat) for place, record in placed for flat in _flattened(record, place)]
    if not records:
        return []
    first_place, first = records[0]
    keys = dict.fromkeys(key for _, each in records for key in each)
    columns = find_columns(keys, first_place)
    are_videos = "timestamps" in first
    absent = lacking(columns, needs_sentences)
    if missing := [role for role in absent if role == "video" or not are_videos]:
        if is_info(first) and first.keys() & {"chapters", "extractor"}:
            infos = ((place, None, record) for place, record in records)
            return parse_chapters(infos, first_place.rpartition(": ")[0])
        refuse_frames(keys, columns, first_place)
        raise InputError(
            f"{first_place} has no {' or '.join(missing)}; a record looks like "
            '{"video": "ID", "start": 0, "end": 5, "sentence": "..."}'
        )
    roles = ("video", "subset", "mark") if are_videos else columns.keys() - {"confidence"}
    columns = {role: column for role, column in columns.items() if role in roles}
    rows = [_row(place, record, columns) for place, record in records]
    if not are_videos:
        return parse_rows(rows, columns, usual_mark=".", needs_sentences=needs_sentences)
    entries = []
    for (place, record), (_, row) in zip(records, rows, strict=True):
        subset, is_marked = row.get("subset", ""), parse_mark(row.get("mark"), place)
        events, duration = parse_video(record, place, needs_sentences)
        entries.append(Entry(place, row["video"], events, duration, subset, is_marked))
    return entries


def _flattened(record: Any, place: str) -> list[dict[str, Any]]:
    """The record with its span as a start and an end, once for each span that it has."""
    if not isinstance(record, dict):
        raise InputError(f"{place}: a record is a JSON object, not {record!r:.40}")
    if isinstance(windows := record.get("relevant_windows"), list):
        # QVHighlights' duration is the video's, even where a window is as long.
        query = {"video_duration": record["duration"]} | record if "duration" in record else record
        spans = [parse_span(window, place) for window in windows]
        events = [query | {"start": start, "end": end} for start, end in spans]
        return events or [query | {"start": None, "end": None, "query": None}]
    for key in ("timestamp", "segment", "span"):
        if isinstance(span := record.get(key), list) and len(span) == 2:
            return [record | {"start": span[0], "end": span[1]}]
    return [record]


def _row(place: str, record: dict[str, Any], columns: dict[str, Column]) -> Row:
    def cell_in(column: Column) -> str:
        value = record.get(column.title)
        if isinstance(value, bool | list | dict) and column != columns.get("mark"):
            # This column is only a fallback for the sentence, so a value of any type is allowed.
            if column == columns.get("other_sentence"):
                return ""
            raise InputError(f"{place}: {value!r:.40} stands where text or a number is needed")
        return "" if value is None else str(value).strip()

    return row_of(place, columns, cell_in, ".")

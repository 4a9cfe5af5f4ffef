"""JSON Lines, or a JSON list. Each record is an event, or each is a whole video."""

from collections.abc import Iterable
from typing import Any

from dvcray.annotations.activitynet import parse_video
from dvcray.annotations.columns import find_columns, lacking
from dvcray.annotations.subsets import Gatherer, Subsets
from dvcray.annotations.tables import gather_rows
from dvcray.errors import InputError
from dvcray.json_files import parse_json


def parse_json_lines(text: str, source: str) -> Subsets:
    lines = ((f"{source}: line {n}", line) for n, line in enumerate(text.split("\n"), 1))
    return parse_records((place, parse_json(line, place)) for place, line in lines if line.strip())


def parse_records(placed: Iterable[tuple[str, Any]]) -> Subsets:
    records = [(place, _flattened(record, place)) for place, record in placed]
    if not records:
        return {}
    first_place, first = records[0]
    columns = find_columns(dict.fromkeys(key for _, each in records for key in each), first_place)
    are_videos = "timestamps" in first
    if missing := [role for role in lacking(columns) if role == "video" or not are_videos]:
        raise InputError(
            f"{first_place} has no {' or '.join(missing)}; a record looks like "
            '{"video": "ID", "start": 0, "end": 5, "sentence": "..."}'
        )
    roles = [role for role in columns if role in ("video", "subset") or not are_videos]
    rows = [
        (place, {role: _cell(record.get(columns[role].title), place) for role in roles})
        for place, record in records
    ]
    if not are_videos:
        return gather_rows(rows, columns, usual_mark=".")
    gatherer = Gatherer()
    for (place, record), (_, row) in zip(records, rows, strict=True):
        gatherer.add(place, row["video"], *parse_video(record, place), row.get("subset", ""))
    return gatherer.subsets()


def _flattened(record: Any, place: str) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise InputError(f"{place}: a record is a JSON object, not {record!r:.40}")
    for key in ("timestamp", "segment", "span"):
        if isinstance(span := record.get(key), list) and len(span) == 2:
            return record | {"start": span[0], "end": span[1]}
    return record


def _cell(value: Any, place: str) -> str:
    if isinstance(value, bool | list | dict):
        raise InputError(f"{place}: {value!r:.40} stands where text or a number is needed")
    return "" if value is None else str(value).strip()

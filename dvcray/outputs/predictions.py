"""Writes predictions as Parquet, CSV, or JSON in the ActivityNet Challenge submission format."""

import csv
import io
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import pyarrow as pa

from dvcray.annotations.marks import MARK, REVIEWED
from dvcray.annotations.predictions import COLUMNS, CONFIDENCES, FORMAT, PARQUET_HEADER_KEY
from dvcray.annotations.spreadsheets import escape
from dvcray.errors import InputError
from dvcray.events import AnnotatedVideo, Event
from dvcray.runtime.groups import in_groups
from dvcray.storage.location import Location, PathLike

_Items = Iterable[tuple[str, Sequence[Event]]]
_Header = Mapping[str, Any]
"""The keys beside `results` in the JSON. They say which videos are model-labelled."""
_Row = tuple[str | float | None, ...]

_HEADER: dict[str, Any] = FORMAT.header | {
    MARK: True,
    # The challenge's toolkits refuse a file without these two, and never read them.
    "version": "VERSION 1.0",
    "external_data": {"used": True, "details": "features from a pretrained backbone"},
}
_ROWS_PER_GROUP = 50_000


def write_predictions(file: PathLike, predictions: Mapping[str, Sequence[Event]]) -> None:
    write_predictions_stream(file, predictions.items())


def write_predictions_stream(file: PathLike, items: _Items, header: _Header = _HEADER) -> int:
    """Writes videos as they come, and counts them. The file appears whole or not at all.

    A name that ends in `.parquet` or `.csv` picks that format, and any other gets JSON.
    """
    location = Location.of(file)
    if location.is_folder():
        raise InputError(f"{location}: this is a folder, and a file is needed")
    writers = {"csv": _write_csv, "parquet": _write_parquet}
    _, dot, suffix = location.name.lower().rpartition(".")
    write = writers.get(suffix if dot else "", _write_json)
    seen: set[str] = set()
    with location.replacing() as draft:
        write(draft, _checked(items, seen, location), header)
    return len(seen)


def write_videos(file: Location, videos: Mapping[str, AnnotatedVideo]) -> None:
    """Writes labels as predictions, and records which videos are model-labelled."""
    reviewed = sorted(key for key, video in videos.items() if not video.is_model_labelled)
    header = _HEADER | {MARK: len(reviewed) < len(videos)}
    if reviewed and header[MARK]:
        header[REVIEWED] = reviewed
    write_predictions_stream(file, ((key, video.events) for key, video in videos.items()), header)


def _checked(items: _Items, seen: set[str], file: Location) -> _Items:
    for video_id, events in items:
        place = f"{file}: video {video_id!r}"
        if video_id in seen:
            raise InputError(f"{place} comes twice, so one would be lost")
        numbers = (
            n or 0
            for e in events
            for n in (e.start_seconds, e.end_seconds, e.confidence, e.sentence_confidence)
        )
        if not all(map(math.isfinite, numbers)):
            raise InputError(f"{place}: a time or a confidence is not finite")
        seen.add(video_id)
        yield video_id, events


def _write_json(draft: BinaryIO, items: _Items, header: _Header) -> None:
    draft.write(json.dumps(header).removesuffix("}").encode() + b', "results": {')
    for number, (video_id, events) in enumerate(items):
        line = f"{json.dumps(video_id)}: {json.dumps(as_records(events))}"
        draft.write(f"{',' if number else ''}\n{line}".encode())
    draft.write(b"\n}}\n")


def _write_parquet(draft: BinaryIO, items: _Items, header: _Header) -> None:
    import pyarrow.parquet as pq  # Slow to import, and most files are JSON.

    text, number = pa.string(), pa.float64()
    types = (text, number, number, text, number, number, pa.bool_())
    metadata = {PARQUET_HEADER_KEY: json.dumps(FORMAT.header)}
    schema = pa.schema(list(zip(COLUMNS, types, strict=True)), metadata)
    with pq.ParquetWriter(draft, schema, compression="zstd") as writer:
        for rows in in_groups(_rows(items, header), _ROWS_PER_GROUP):
            writer.write_table(pa.table(list(zip(*rows, strict=True)), schema=schema))


def _write_csv(draft: BinaryIO, items: _Items, header: _Header) -> None:
    draft.write(f"{','.join(COLUMNS)}\n".encode())
    for rows in in_groups(_rows(items, header), _ROWS_PER_GROUP):
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        for *cells, is_model_labelled in rows:
            escaped = (escape(cell) if isinstance(cell, str) else cell for cell in cells)
            writer.writerow([*escaped, "true" if is_model_labelled else "false"])
        draft.write(text.getvalue().encode())


def _rows(items: _Items, header: _Header) -> Iterator[_Row]:
    reviewed = set(header.get(REVIEWED, ()))
    for video_id, events in items:
        mark = header[MARK] and video_id not in reviewed
        if not events:
            yield video_id, None, None, None, None, None, mark
        for entry in as_records(events):
            start, end = entry["timestamp"]
            yield video_id, start, end, entry["sentence"], *map(entry.get, CONFIDENCES), mark


def predictions_csv(predictions: Mapping[str, Sequence[Event]]) -> str:
    _write_csv(content := io.BytesIO(), predictions.items(), _HEADER)
    return content.getvalue().decode()


def predictions_text(predictions: Mapping[str, Sequence[Event]]) -> str:
    """A predictions file laid out for people to read."""
    results = {video_id: as_records(events) for video_id, events in predictions.items()}
    return json.dumps(_HEADER | {"results": results}, ensure_ascii=False, indent=2) + "\n"


def as_records(events: Sequence[Event]) -> list[dict[str, Any]]:
    return [_entry(event) for event in events]


def _entry(event: Event) -> dict[str, Any]:
    span = [float(event.start_seconds), float(event.end_seconds)]
    known = {name: float(n) for name in CONFIDENCES if (n := getattr(event, name)) is not None}
    return {"timestamp": span, "sentence": event.sentence, **known}

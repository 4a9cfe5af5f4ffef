"""Predictions as Parquet or CSV: a row for each event, and an id alone for a video with none."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from dvcray.annotations.marks import MARK, has_confidences, marked_videos
from dvcray.annotations.spreadsheets import unescape
from dvcray.annotations.submissions import CONFIDENCES, FORMAT, Predictions, parse_event
from dvcray.annotations.text import MAX_TEXT_BYTES
from dvcray.errors import InputError
from dvcray.events import Event
from dvcray.storage.json_files import parse_json
from dvcray.storage.location import Location

_REQUIRED = ("video", "start_seconds", "end_seconds", "sentence")
COLUMNS = (*_REQUIRED, *CONFIDENCES, MARK)
_TEXT_COLUMNS = ("video", "sentence", MARK)
PARQUET_HEADER_KEY = b"dvcray"
MAX_PARQUET_ROWS = 10_000_000


def parse_parquet(content: bytes, file: Location) -> Predictions:
    import pyarrow.parquet as pq  # Slow to import, and most files are JSON.

    try:
        parquet = pq.ParquetFile(pa.BufferReader(content))
        schema, metadata = parquet.schema_arrow, parquet.metadata
        if header := (schema.metadata or {}).get(PARQUET_HEADER_KEY):
            FORMAT.content_of(parse_json(header, str(file)), file)
        if missing := [name for name in _REQUIRED if name not in schema.names]:
            raise InputError(
                f"{file}: it has no column {missing[0]!r}; Parquet needs {', '.join(_REQUIRED)}"
            )
        size = sum(metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups))
        if metadata.num_rows > MAX_PARQUET_ROWS or size > MAX_TEXT_BYTES:
            raise InputError(
                f"{file}: it is over the limit of {MAX_PARQUET_ROWS:,} rows or 1 GiB unpacked"
            )
        records = parquet.read([name for name in COLUMNS if name in schema.names]).to_pylist()
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{file}: not readable as Parquet: {error}") from None
    return _gather(records, file)


def parse_unedited_csv(content: bytes, file: Location) -> Predictions | None:
    """Reads the CSV that we wrote, to the last space. None if this is any other table.

    It quotes all text and no number, which a spreadsheet does not keep up when it saves.
    """
    header, _, body = content.partition(b"\n")
    # Releases up to 0.2.0 wrote no column for the mark.
    titles = COLUMNS if header.endswith(MARK.encode()) else COLUMNS[:-1]
    if header != ",".join(titles).encode():
        return None
    records = []
    try:
        lines = io.StringIO(body.decode(), newline="")
        for cells in csv.reader(lines, quoting=csv.QUOTE_NONNUMERIC, strict=True):
            records.append({t: _unedited(t, cell) for t, cell in zip(titles, cells, strict=True)})
    except (ValueError, csv.Error):
        return None
    return _gather(records, file)


def _unedited(title: str, cell: str | float) -> str | float | None:
    if title in _TEXT_COLUMNS and isinstance(cell, str):
        return unescape(cell)
    if title in _TEXT_COLUMNS or (cell and isinstance(cell, str)):
        raise ValueError(f"{title} is not quoted as we quote it")
    return None if cell == "" else cell


def _gather(records: Sequence[Mapping[str, Any]], file: Location) -> Predictions:
    videos: dict[str, list[Event]] = {}
    marks = []
    for number, record in enumerate(records, 1):
        place = f"{file}: row {number}"
        video_id, start, end, sentence = (record[name] for name in _REQUIRED)
        if not isinstance(video_id, str | int):
            raise InputError(f"{place}: a video's id is text, not {video_id!r:.40}")
        events = videos.setdefault(str(video_id), [])
        if sentence or (start, end) != (None, None):
            events.append(parse_event({**record, "timestamp": [start, end]}, place))
        marks.append((place, str(video_id), record.get(MARK)))
    if records and MARK not in records[0] and any(map(has_confidences, videos.values())):
        return Predictions(videos, set(videos))
    return Predictions(videos, marked_videos(marks))

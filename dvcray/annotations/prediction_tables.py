"""Predictions as Parquet or CSV: a row for each event, and an id alone for a video with none."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from dvcray.annotations.spreadsheets import unescape
from dvcray.annotations.submissions import CONFIDENCES, FORMAT, parse_event
from dvcray.annotations.text import MAX_TEXT_BYTES
from dvcray.errors import InputError
from dvcray.events import Event
from dvcray.storage.json_files import parse_json
from dvcray.storage.location import Location

_REQUIRED = ("video", "start_seconds", "end_seconds", "sentence")
COLUMNS = (*_REQUIRED, *CONFIDENCES)
CSV_HEADER = ",".join(COLUMNS) + "\n"
PARQUET_HEADER_KEY = b"dvcray"
MAX_PARQUET_ROWS = 10_000_000


def parse_parquet(content: bytes, file: Location) -> dict[str, list[Event]]:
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
    return _gather(([record.get(name) for name in COLUMNS] for record in records), file)


def parse_unedited_csv(content: bytes, file: Location) -> dict[str, list[Event]] | None:
    """Reads the CSV that `predict` wrote, to the last space. None if this is any other table.

    It quotes all text and no number, which a spreadsheet does not keep up when it saves.
    """
    if not content.startswith(CSV_HEADER.encode()):
        return None
    rows = []
    try:
        lines = io.StringIO(content.decode().removeprefix(CSV_HEADER), newline="")
        reader: Any = csv.reader(lines, quoting=csv.QUOTE_NONNUMERIC, strict=True)
        for video, start, end, sentence, span, words in reader:
            numbers = [None if cell == "" else cell for cell in (start, end, span, words)]
            if {type(video), type(sentence)} != {str} or str in map(type, numbers):
                return None
            rows.append([unescape(video), *numbers[:2], unescape(sentence), *numbers[2:]])
    except (ValueError, csv.Error):
        return None
    return _gather(rows, file)


def _gather(rows: Iterable[Sequence[Any]], file: Location) -> dict[str, list[Event]]:
    videos: dict[str, list[Event]] = {}
    for number, (video_id, start, end, sentence, *confidences) in enumerate(rows, 1):
        place = f"{file}: row {number}"
        if not isinstance(video_id, str | int):
            raise InputError(f"{place}: a video's id is text, not {video_id!r:.40}")
        events = videos.setdefault(str(video_id), [])
        if sentence or (start, end) != (None, None):
            entry = {"timestamp": [start, end], "sentence": sentence}
            entry |= dict(zip(CONFIDENCES, confidences, strict=True))
            events.append(parse_event(entry, place))
    return videos

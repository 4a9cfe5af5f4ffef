"""Excel workbooks. Each sheet is turned into CSV, and then read as any table is."""

import csv
import io
import logging
import warnings
from collections.abc import Callable
from datetime import date, time, timedelta
from typing import Any

from dvcray.annotations.subsets import Entries, Subsets, all_videos, canonical_subset, gather
from dvcray.annotations.tables import NoHeaderError
from dvcray.errors import InputError
from dvcray.storage.location import Location

log = logging.getLogger(__name__)

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")

_Cell = tuple[Any, str]
"""A value and its number format."""


def parse_workbook(
    content: bytes, file: Location, picked: str | None, parse_csv: Callable[[str, str], Entries]
) -> Subsets:
    """Merges the sheets that hold labels, unless one is `picked`. A sheet may name a subset."""
    sheets = _read_sheets(content, file)
    for title, rows in sheets.items():
        if picked and canonical_subset(picked) == canonical_subset(title):
            subsets = gather(parse_csv(_as_csv(rows), f"{file}#{title}"))
            return {canonical_subset(picked): all_videos(subsets)}
    tables, refusals = {}, []
    for title, rows in sheets.items():
        try:
            tables[title] = gather(parse_csv(_as_csv(rows), f"{file}#{title}"))
        except NoHeaderError as error:
            refusals.append(error)
    if refusals and not tables:
        raise refusals[0]
    for refusal in refusals:
        log.warning(f"a sheet is passed over: {refusal}")
    return _merged(tables, file)


def _merged(tables: dict[str, Subsets], file: Location) -> Subsets:
    merged: Subsets = {}
    titles: dict[str, str] = {}
    for title, subsets in tables.items():
        is_subset = canonical_subset(title) in ("train", "val", "test")
        for subset, videos in subsets.items():
            merged.setdefault(subset or canonical_subset(title) * is_subset, {}).update(videos)
            for key in videos:
                if titles.setdefault(key, title) != title:
                    raise InputError(
                        f"{file}: video {key!r} is on the sheets {titles[key]!r} and {title!r}; "
                        f"keep it on one, or pick a sheet with {file.name}#{title}"
                    )
    return merged


def _read_sheets(content: bytes, file: Location) -> dict[str, list[list[_Cell]]]:
    """The visible sheets that are not empty. A formula gives the value that was saved with it."""
    import openpyxl  # Slow to import, and few files are workbooks.

    sheets = {}
    try:
        # openpyxl warns of the styles and extensions that it would not write back.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheet: Any
            for sheet in book.worksheets:
                # Some programs record a size that is too small.
                sheet.reset_dimensions()
                rows = [[(c.value, c.number_format or "") for c in row] for row in sheet.rows]
                if not any(value is not None for row in rows for value, _ in row):
                    continue
                if sheet.sheet_state == "visible":
                    sheets[sheet.title] = rows
                else:
                    log.warning(f"{file}: the sheet {sheet.title!r} is hidden, and is passed over")
    except Exception as error:  # It passes on whatever its zip and XML parsers raise.
        raise InputError(
            f"{file}: not readable as a workbook ({error}); save it as .xlsx with no password"
        ) from None
    return sheets


def _as_csv(rows: list[list[_Cell]]) -> str:
    has_short_clocks = any(_is_short_clock(*cell) for row in rows for cell in row)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([_as_text(*cell, has_short_clocks) for cell in row] for row in rows)
    return text.getvalue()


def _as_text(value: Any, number_format: str, has_short_clocks: bool) -> str:
    if isinstance(value, time | timedelta):
        minutes, seconds = divmod(round(_seconds(value), 6), 60)
        hours, minutes = divmod(int(minutes), 60)
        # Excel takes a typed 1:30 for hours and minutes, but shows it and exports it as typed.
        # From 24:00 on, it adds the seconds.
        is_as_typed = has_short_clocks and hours >= 24 and not seconds
        if is_as_typed or _is_short_clock(value, number_format):
            return f"{hours}:{minutes:02}"
        return f"{hours}:{minutes:02}:{seconds:09.6f}"
    if isinstance(value, date):
        return f"{value:%Y-%m-%d}" if number_format.lower().startswith("yyyy") else f"{value:%d-%b}"
    if isinstance(value, float):
        return f"{value:.15g}"
    return "" if value is None else str(value).replace("_x000D_", "").replace("\r", "")


def _is_short_clock(value: Any, number_format: str) -> bool:
    is_whole_minutes = isinstance(value, time | timedelta) and not _seconds(value) % 60
    return is_whole_minutes and "ss" not in number_format.lower()


def _seconds(value: time | timedelta) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6

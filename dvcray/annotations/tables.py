"""CSV and TSV with a row for each event, as spreadsheets save them."""

import csv
import io
import logging
import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from dvcray.annotations.columns import Column, find_columns, has_lengths, lacking
from dvcray.annotations.subsets import Gatherer, Subsets
from dvcray.annotations.times import decimal_mark, parse_time
from dvcray.errors import InputError
from dvcray.events import Event

log = logging.getLogger(__name__)

_DELIMITERS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 50
_FOOTERS = ("total", "totals", "grand total", "sum", "average")
_TIMES = ("start", "end", "duration")

Row = tuple[str, dict[str, str]]
"""Its place, and its cells by role."""


def parse_table(text: str, source: str) -> Subsets:
    delimiter, num_skipped, titles, columns = _find_header(text, source)
    # Untitled cells just after the sentence may be the rest of it.
    last = columns["sentence"].index + 1
    width = len(titles) if any(titles[last:]) else last
    swallowed_row = re.compile(rf"\n.{{0,300}}(\{delimiter} *\d[\d:.]*){{2}}")
    rows: list[Row] = []
    for place, cells in _rows(text, delimiter, num_skipped, source):
        if not any(cells) or cells == titles:
            continue
        if any(cells[width:]):
            raise InputError(
                f"{place} has more cells than the header; quote any cell that holds {delimiter!r}"
            )
        if any(map(swallowed_row.search, cells)):
            raise InputError(f"{place}: a cell runs on over other rows; check its quotation marks")
        cells += [""] * len(titles)
        rows.append((place, {role: cells[column.index] for role, column in columns.items()}))
    return gather_rows(rows, columns, usual_mark="," if delimiter == ";" else None)


def gather_rows(rows: Sequence[Row], columns: dict[str, Column], usual_mark: str | None) -> Subsets:
    cells = [row.get(role, "") for _, row in rows for role in _TIMES]
    has_points = any("." in cell for cell in cells)
    mark = decimal_mark(cells) or (None if has_points else usual_mark)
    times = [
        {
            role: parse_time(
                row[role], f"{place}, {columns[role].title}", mark, columns[role].in_ms
            )
            for role in _TIMES
            if row.get(role)
        }
        for place, row in rows
    ]
    if has_lengths(columns) and _are_lengths(times, has_ends="end" in columns):
        if rows and "end" not in columns:
            title = columns["duration"].title
            log.info(f"{rows[0][0]}: no column is named for the end, so each event lasts {title!r}")
        for each in times:
            if (length := each.pop("duration", None)) is not None and "start" in each:
                each.setdefault("end", round(each["start"] + length, 9))
    if rows and not any(row["sentence"] for _, row in rows):
        raise InputError(
            f"{rows[0][0]}: {columns['sentence'].title} is empty, here and in every row"
        )
    gatherer = Gatherer()
    for (place, row), each in zip(rows, times, strict=True):
        events = []
        # A row with only a video and its duration says that nothing happens in it.
        if row["sentence"] or each.keys() != {"duration"}:
            for role in ("start", "end"):
                if role not in each:
                    raise InputError(f"{place} has no {role}; fill it in, or delete the row")
            events.append(Event(each["start"], each["end"], _unescaped(row["sentence"])))
        elif row["video"].lower().rstrip(":") in _FOOTERS:
            raise InputError(f"{place} looks like a total, and not a video; delete the row")
        name, subset = _unescaped(row["video"]), row.get("subset", "")
        gatherer.add(place, name, events, each.get("duration"), subset)
    return gatherer.subsets()


def _are_lengths(times: Sequence[dict[str, float]], has_ends: bool) -> bool:
    whole = [each for each in times if len(each) == len(_TIMES)]
    return not has_ends or (
        any(each["start"] for each in whole)
        and all(math.isclose(abs(e["end"] - e["start"]), e["duration"], abs_tol=0.5) for e in whole)
    )


def _unescaped(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from taking text for a formula or a number."""
    return re.sub(r"^'(?=[=+@-]|\d+$)", "", cell)


def _find_header(text: str, source: str) -> tuple[str, int, list[str], dict[str, Column]]:
    """Its delimiter, the number of lines up to its end, its titles and their roles."""
    nearest: dict[str, Column] = {}
    for number, line in enumerate(islice(io.StringIO(text), _MAX_LINES_ABOVE_HEADER + 1), 1):
        for delimiter in _DELIMITERS:
            cells = next(
                csv.reader([line[:50_000]], delimiter=delimiter, skipinitialspace=True), []
            )
            titles = [cell.strip() for cell in cells]
            columns = find_columns(titles, f"{source}: line {number}")
            if not lacking(columns):
                return delimiter, number, titles, columns
            nearest = max(nearest, columns, key=len)
    raise InputError(
        f"{source}: no header names a column for the {' or the '.join(lacking(nearest))}; a table "
        "needs one such as video,start,end,sentence"
    )


def _rows(
    text: str, delimiter: str, num_skipped: int, source: str
) -> Iterator[tuple[str, list[str]]]:
    lines = islice(io.StringIO(text), num_skipped, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        place = f"{source}: line {num_skipped + reader.line_num + 1}"
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            raise InputError(f"{place}: {error}; check its quotation marks") from None
        yield place, [cell.replace("\xa0", " ").strip() for cell in cells]

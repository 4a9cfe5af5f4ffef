"""CSV and TSV with a row for each event, as spreadsheets save them."""

import csv
import io
import logging
import re
from collections.abc import Iterator
from itertools import islice, zip_longest

from dvcray.annotations.columns import Column, find_columns, lacking, refuse_frames
from dvcray.annotations.rows import Row, gather_rows, row_of
from dvcray.annotations.spreadsheets import names_a_total
from dvcray.annotations.subsets import Subsets
from dvcray.errors import InputError

log = logging.getLogger(__name__)

_DELIMITERS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 50


class NoHeaderError(InputError):
    """The text is not a table of events, as a workbook's sheet of notes is not."""


def parse_table(text: str, source: str) -> Subsets:
    delimiter, num_skipped, titles, columns = _find_header(text, source)
    # Untitled cells just after the sentence may be the rest of it.
    last = columns["sentence"].index + 1
    width = len(titles) if any(titles[last:]) else last
    swallowed_row = re.compile(rf"\n.{{0,300}}(\{delimiter} *\d[\d:.]*){{2}}")
    usual_mark = "," if delimiter == ";" else None
    rows: list[Row] = []
    totals = []
    for place, cells in read_rows(text, delimiter, num_skipped, source):
        if cells == titles:
            continue
        if any(cells[width:]):
            raise InputError(
                f"{place} has more cells than the header; quote any cell that holds {delimiter!r}"
            )
        if any(map(swallowed_row.search, cells)):
            raise InputError(f"{place}: a cell runs on over other rows; check its quotation marks")
        cells += [""] * len(titles)
        if _is_total(cells, columns):
            totals.append(place)
        else:
            rows.append(_row(place, cells, columns, usual_mark))
    if totals:
        others = f", as are {len(totals) - 1:,} more" if totals[1:] else ""
        log.warning(f"{totals[0]} looks like a total, and is left out{others}")
    return gather_rows(rows, columns, usual_mark)


def _row(place: str, cells: list[str], columns: dict[str, Column], mark: str | None) -> Row:
    return row_of(place, columns, lambda column: cells[column.index], mark)


def _is_total(cells: list[str], columns: dict[str, Column]) -> bool:
    """A video may be named `total`, so a row with a start and a sentence is always an event."""
    video, start, sentence = (cells[columns[role].index] for role in ("video", "start", "sentence"))
    if video and start and any(map(str.isalpha, sentence)):
        return False
    return any(map(names_a_total, [video] if video else cells))


def _find_header(text: str, source: str) -> tuple[str, int, list[str], dict[str, Column]]:
    """Finds the header: its delimiter, the lines up to its end, its titles and their roles."""
    nearest: dict[str, Column] = {}
    nearest_titles: list[str] = []
    for delimiter, number, titles in possible_headers(text):
        columns = find_columns(titles, f"{source}: line {number}")
        if not lacking(columns):
            return delimiter, number, titles, columns
        if len(columns) > len(nearest):
            nearest, nearest_titles = columns, titles
    refuse_frames(nearest_titles, nearest, source)
    raise NoHeaderError(
        f"{source}: no header names a column for the {' or the '.join(lacking(nearest))}; a table "
        "needs one such as video,start,end,sentence"
    )


def possible_headers(text: str) -> Iterator[tuple[str, int, list[str]]]:
    """Splits each of the first lines at each delimiter: the delimiter, line number and cells."""
    for number, line in enumerate(islice(io.StringIO(text), _MAX_LINES_ABOVE_HEADER + 1), 1):
        for delimiter in _DELIMITERS:
            reader = csv.reader([line[:50_000]], delimiter=delimiter, skipinitialspace=True)
            yield delimiter, number, [cell.strip() for cell in next(reader, [])]


def read_titled_rows(
    text: str, delimiter: str, num_skipped: int, titles: list[str], source: str
) -> list[tuple[str, dict[str, str]]]:
    """Each row's place, and its cells by title. A repeat of the header is passed over."""
    return [
        (place, dict(zip_longest(titles, cells, fillvalue="")))
        for place, cells in read_rows(text, delimiter, num_skipped, source)
        if cells != titles
    ]


def read_rows(
    text: str, delimiter: str, num_skipped: int, source: str
) -> Iterator[tuple[str, list[str]]]:
    """The place and the trimmed cells of each row that is not empty."""
    lines = islice(io.StringIO(text), num_skipped, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        place = f"{source}: line {num_skipped + reader.line_num + 1}"
        try:
            cells = [cell.replace("\xa0", " ").strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise InputError(f"{place}: {error}; check its quotation marks") from None
        if any(cells):
            yield place, cells

"""ELAN's tab-delimited export, with a separate column for each tier."""

import logging
import re
from pathlib import PurePosixPath

from dvcray.annotations.columns import Column, find_columns
from dvcray.annotations.rows import parse_rows
from dvcray.annotations.subsets import Entries
from dvcray.annotations.tables import Table
from dvcray.errors import InputError

log = logging.getLogger(__name__)

_TIME = re.compile(r"(Begin Time|End Time|Duration) - [\w:. -]+", re.I)


def is_elan(table: Table) -> bool:
    return len([title for title in table.titles if _TIME.fullmatch(title)]) > 1


def parse_elan(table: Table) -> Entries:
    columns, source = _columns(table.titles, table.header_place), table.source
    lines, rows = table.titled_rows(), []
    for place, cells in lines:
        if cells.get(""):
            raise InputError(f"{place} has more cells than the header")
        row = {role: cells[column.title] for role, column in columns.items()}
        # An ELAN document, and the export of a single one, are named after their video.
        name = row.get("video", PurePosixPath(source).stem)
        row["video"] = re.sub(r"^(?:.*[/\\])?(.*)\.eaf$", r"\1", name, flags=re.I)
        if row["sentence"]:
            rows.append((place, row))
    if num_empty := len(lines) - len(rows):
        log.warning(
            f"{source}: {num_empty:,} of {len(lines):,} rows have nothing in the tier "
            f"{columns['sentence'].title!r}, and are left out"
        )
    return parse_rows(rows, columns, usual_mark=".")


def _columns(titles: list[str], place: str) -> dict[str, Column]:
    """A time may be there in several notations, and any one will do."""
    found = find_columns(titles, place)
    roles = ("video", "start", "end", "sentence")
    columns = {role: column for role, column in found.items() if role in roles}
    if not {"start", "end"} <= columns.keys():
        raise InputError(f"{place}: export Begin Time and End Time as ss.msec, and not as frames")
    if "sentence" not in columns:
        known = ("", "file", "file path", "tier", "participant")
        tiers = [t for t in titles if not _TIME.fullmatch(t) and t.lower() not in known]
        if len(tiers) != 1:
            raise InputError(
                f"{place}: the tiers are {', '.join(map(repr, tiers)) or 'missing'}; export only "
                "the one with the sentences, or name its column 'sentence'"
            )
        columns["sentence"] = Column(titles.index(tiers[0]), tiers[0], 0, False)
        if "video" in columns and columns["video"].title == tiers[0]:
            del columns["video"]
    return columns

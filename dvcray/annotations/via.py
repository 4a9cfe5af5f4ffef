"""The CSV exports of VIA, the VGG Image Annotator, whose cells hold JSON."""

import logging
import re
from typing import Any

from dvcray.annotations.columns import role_of
from dvcray.annotations.records import parse_records
from dvcray.annotations.subsets import Entries
from dvcray.annotations.tables import Table
from dvcray.errors import InputError
from dvcray.storage.json_files import parse_json

log = logging.getLogger(__name__)

_ATTRIBUTES = re.compile(r"^# ATTRIBUTES? = (\{.*\})", re.M)


def is_via(table: Table) -> bool:
    return {"file_list", "metadata"} <= set(table.titles)


def parse_via(table: Table) -> Entries:
    lines, source = table.titled_rows(), table.source
    found = _ATTRIBUTES.search(table.text)
    attributes = parse_json(found[1], source) if found else {}
    segments = [
        (place, _video(cells, place), span, _values(cells, attributes, place))
        for place, cells in lines
        if len(span := _span(cells, place)) == 2
    ]
    if num_others := len(lines) - len(segments):
        log.warning(
            f"{source}: {num_others:,} of {len(lines):,} rows are not temporal segments, and are "
            "left out"
        )
    if not segments:
        return []
    name = _sentence_attribute({name for *_, values in segments for name in values}, source)
    return parse_records(
        (place, {"video": video, "span": span, "sentence": values.get(name)})
        for place, video, span, values in segments
    )


def _span(cells: dict[str, str], place: str) -> list[Any]:
    if "temporal_coordinates" in cells:
        return list(_json_cell(cells, "temporal_coordinates", list, place))
    return [cell for end in ("start", "end") if (cell := cells.get(f"temporal_segment_{end}"))]


def _video(cells: dict[str, str], place: str) -> Any:
    if not cells["file_list"].startswith("["):
        return cells["file_list"]
    files = _json_cell(cells, "file_list", list, place)
    if len(files) != 1:
        raise InputError(f"{place}: it names {len(files)} files, and an event is in one video")
    return files[0]


def _values(cells: dict[str, str], attributes: dict[str, Any], place: str) -> dict[str, Any]:
    """The filled attributes by name. The full export gives attributes and options as ids."""
    values = {}
    for key, value in _json_cell(cells, "metadata", dict, place).items():
        name, options = attributes.get(key, key), None
        if isinstance(name, dict):
            name, options = name.get("aname", key), name.get("options")
        if value not in ("", "_DEFAULT"):
            is_choice = isinstance(options, dict) and str(value) in options
            values[str(name)] = options[str(value)] if options and is_choice else value
    return values


def _sentence_attribute(names: set[str], source: str) -> str:
    ranks = {name: role[1] for name in names if (role := role_of(name)) and role[0] == "sentence"}
    usual = {name for name, rank in ranks.items() if rank == min(ranks.values())}
    if len(candidates := usual or names) != 1:
        raise InputError(
            f"{source}: the attributes are {', '.join(map(repr, sorted(names))) or 'all empty'}; "
            "name the one with the sentences 'sentence', and no other like it"
        )
    return min(candidates)


def _json_cell(cells: dict[str, str], title: str, kind: type, place: str) -> Any:
    value = parse_json(cells[title], f"{place}, {title}") if cells[title] else kind()
    if not isinstance(value, kind):
        raise InputError(f"{place}: {cells[title]!r:.40} is not what VIA writes as {title}")
    return value

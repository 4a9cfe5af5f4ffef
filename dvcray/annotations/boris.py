"""BORIS's exports: aggregated events, with a row for each, and tabular events, with two.

Its times are those of an observation, which may play several files in a row and add an offset.
"""

import logging
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from dvcray.annotations.columns import find_columns
from dvcray.annotations.subsets import Gatherer, Subsets
from dvcray.annotations.tables import possible_headers, read_titled_rows
from dvcray.annotations.times import decimal_mark, parse_time
from dvcray.errors import InputError
from dvcray.events import Event

log = logging.getLogger(__name__)

_Cells = dict[str, str]

# The later names are those of BORIS 7 and before.
_ALIASES = {"status": "behavior type", "total length": "media duration (s)"}
_TIMES = ("time", "start (s)", "stop (s)")
_MISSING = ("NA", "Not found")
_FIRST_PLAYER = re.compile(r"player #1: ?([^|]+)", re.I)


@dataclass(frozen=True)
class _State:
    """A behaviour that lasts, with the cells of its first row."""

    place: str
    cells: _Cells
    start: str
    stop: str


def parse_boris(text: str, source: str) -> Subsets | None:
    """The videos, or None if the text has no header of BORIS's."""
    # BORIS 7 gives the observation's name and offset in lines above a table of events.
    above: _Cells = {}
    for delimiter, number, titles in possible_headers(text):
        names = list(map(_plain, titles))
        is_boris = "behavior type" in names or {"status", "time"} <= set(names)
        names = [_ALIASES.get(name, name) for name in names]
        has_times = "time" in names or {"start (s)", "stop (s)"} <= set(names)
        if is_boris and has_times and "behavior" in names:
            if video := find_columns(names, f"{source}: line {number}").get("video"):
                names[video.index] = "video"
            rows = [
                (
                    place,
                    above | {name: cell for name, cell in cells.items() if cell not in _MISSING},
                )
                for place, cells in read_titled_rows(text, delimiter, number, names, source)
                if _plain(cells["behavior"]) != "behavior"
            ]
            times = [cells.get(name, "") for _, cells in rows for name in _TIMES]
            # BORIS writes three decimals and no thousands mark, so 2,000 is two seconds.
            return _gather(list(_states(rows, source)), decimal_mark(times, ","))
        if names[1:] and names[0] in ("observation id", "time offset (s)"):
            above[names[0]] = titles[1]
    return None


def _plain(title: str) -> str:
    return unicodedata.normalize("NFKC", title).lower().replace("behaviour", "behavior")


def _states(rows: list[tuple[str, _Cells]], source: str) -> Iterator[_State]:
    """Pairs each START with its STOP, and counts the point events, which have no length."""
    started: dict[tuple[str, ...], _State] = {}
    num_points = 0
    for place, cells in rows:
        kind, time = cells.get("behavior type", "").upper(), cells.get("time", "")
        identity = ("observation id", "subject", "behavior")
        key = tuple(v for k, v in cells.items() if k in identity or k.startswith("modifier"))
        if not cells.get("behavior"):
            log.warning(f"{place} names no behaviour, and is left out")
        elif kind == "POINT":
            num_points += 1
        elif "time" not in cells:
            yield _State(place, cells, cells.get("start (s)", ""), cells.get("stop (s)", ""))
        elif kind == "START" and key not in started:
            started[key] = _State(place, cells, time, "")
        elif kind == "STOP" and key in started:
            yield replace(started.pop(key), stop=time)
        else:
            raise _unpaired(place, cells)
    for state in started.values():
        raise _unpaired(state.place, state.cells)
    if num_points:
        log.warning(f"{source}: point events left out, since they have no length: {num_points:,}")


def _unpaired(place: str, cells: _Cells) -> InputError:
    return InputError(
        f"{place}: {cells.get('behavior')!r} is not one of a START and its STOP; fix the unpaired "
        "events in BORIS, and export again"
    )


def _gather(states: list[_State], mark: str | None) -> Subsets:
    files: dict[str, set[str]] = defaultdict(set)
    observations: dict[str, set[str]] = defaultdict(set)
    pieces = []
    for state in states:
        place, cells = state.place, state.cells
        offset = parse_time(cells.get("time offset (s)") or "0", place, mark)
        start, stop = (parse_time(time, place, mark) - offset for time in (state.start, state.stop))
        playlist, observation = _playlist(state, mark), cells.get("observation id", "")
        files[observation].add(playlist[0][0])
        if observation and len(files[observation]) > 1:
            raise InputError(
                f"{place}: the observation {observation!r} plays several files, and this export "
                "does not say where each begins; export it with BORIS 8 or later"
            )
        for name, duration, span in _split(start, stop, playlist):
            observations[name].add(observation)
            pieces.append((place, name, Event(*span, cells.get("behavior", "")), duration))
    gatherer = Gatherer()
    for place, name, event, duration in sorted(pieces, key=lambda piece: piece[2].start_seconds):
        gatherer.add(place, name, [event], duration)
    if repeated := [name for name, own in observations.items() if len(own) > 1]:
        log.warning(
            f"videos in several observations, such as {repeated[0]!r}, whose events are merged: "
            f"{len(repeated):,}"
        )
    return gatherer.subsets()


def _playlist(state: _State, mark: str | None) -> list[tuple[str, float | None]]:
    """The first player's files, with their durations. A live observation stands for a video."""
    cells = state.cells
    listed = _FIRST_PLAYER.match(cells.get("source", ""))
    names = listed[1].split(";") if listed else []
    if len(names) < 2:
        names = [cells.get("video") or "".join(names) or cells.get("observation id", "")]
    lengths = cells.get("media duration (s)", "").partition("|")[0].split(";")
    durations = [parse_time(length, state.place, mark) for length in lengths if length]
    if len(durations) == len(names):
        return list(zip(names, durations, strict=True))
    if durations or names[1:]:
        raise InputError(
            f"{state.place}: Source and Media duration (s) must list the same files, which say "
            "where each video begins; export again, and keep both columns"
        )
    return [(names[0], None)]


def _split(
    start: float, stop: float, playlist: list[tuple[str, float | None]]
) -> Iterator[tuple[str, float | None, tuple[float, float]]]:
    """The part of a span that lies in each file, in that file's own time."""
    for number, (name, duration) in enumerate(playlist, 1):
        end = duration if duration and number < len(playlist) else math.inf
        if start < end:
            yield name, duration, (round(start, 6), round(min(stop, end), 6))
            if round(stop, 6) <= end:
                return
        start, stop = max(round(start - end, 6), 0.0), stop - end

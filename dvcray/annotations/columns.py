"""The usual names of a table's columns, or of a record's keys."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from dvcray.errors import InputError

# A file may have several names of one role, as `id` beside `video`. Earlier groups win.
_NAMES = {
    "video": (
        "videoid vid youtubeid ytid",
        "video videoname videofile videopath file filename filepath path",
        "clip clipid clipname",
        "id name",
    ),
    "start": ("start starttime begin begintime tstart timestart from in onset", "timein"),
    "end": ("end endtime stop stoptime tend timeend finish to out offset", "timeout"),
    "sentence": ("sentence caption", "description narration text", "label annotation subtitle"),
    "duration": ("videoduration videolength", "duration dur length"),
    "subset": ("subset split",),
}
_UNIT = re.compile(r"(.+?)(?:timestamp)?(?:in)?(milliseconds|ms|seconds|secs|sec|s)?")
_ROLES = {
    name: (role, rank)
    for role, groups in _NAMES.items()
    for rank, group in enumerate(groups)
    for name in group.split()
}


@dataclass(frozen=True)
class Column:
    index: int
    title: str
    rank: int
    in_ms: bool


def find_columns(titles: Iterable[str], place: str) -> dict[str, Column]:
    """By role. Titles that have none are passed over."""
    candidates: dict[str, list[Column]] = {}
    for index, title in enumerate(titles):
        name = re.sub(r"[\W_]", "", title[:100].lower())
        parts = _UNIT.fullmatch(name)
        stem, unit = (name, None) if name in _ROLES or not parts else parts.groups()
        if stem in _ROLES:
            role, rank = _ROLES[stem]
            in_ms = unit in ("ms", "milliseconds")
            candidates.setdefault(role, []).append(Column(index, title, rank, in_ms))
    ranked = {role: sorted(each, key=lambda c: c.rank) for role, each in candidates.items()}
    for role, (best, *others) in ranked.items():
        if others and others[0].rank == best.rank and {"video", "start"} <= ranked.keys():
            raise InputError(
                f"{place}: {best.title!r} or {others[0].title!r} could be the {role}; rename one"
            )
    return {role: columns[0] for role, columns in ranked.items()}


def lacking(columns: dict[str, Column]) -> list[str]:
    """An event's length may stand in for its end."""
    roles = columns.keys() | ({"end"} if has_lengths(columns) else set())
    return [role for role in ("video", "start", "end", "sentence") if role not in roles]


def has_lengths(columns: dict[str, Column]) -> bool:
    """Whether the duration may be each event's, and not the video's."""
    return "duration" in columns and columns["duration"].rank > 0

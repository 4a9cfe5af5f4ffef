"""The chapters in what yt-dlp writes with `--write-info-json`, `-j` or `-J`."""

import logging
import re
from collections.abc import Iterable, Iterator
from typing import Any

from dvcray.annotations.activitynet import parse_duration, parse_events, parse_objects
from dvcray.annotations.subsets import Entry
from dvcray.errors import InputError

log = logging.getLogger(__name__)

_SUFFIX = ".info.json"
# yt-dlp makes these up, as for the time before the first chapter.
_UNTITLED = re.compile(r"<Untitled Chapter \d+>|")


def is_info(document: Any) -> bool:
    return (
        isinstance(document, dict)
        and isinstance(document.get("id"), str)
        and bool(document.keys() & {"chapters", "extractor", "ext", "_type"})
    )


def parse_chapters(infos: Iterable[tuple[str, str | None, Any]], source: str) -> list[Entry]:
    """Each item is a place, the video's name if the file name gives it, and the parsed JSON.

    A video without chapters is unlabelled, and not one in which nothing happens.
    """
    entries, bare, num_untitled = [], [], 0
    for place, name, info in (video for each in infos for video in _videos(*each)):
        chapters = parse_objects(info, "chapters", place)
        titled = [c for c in chapters if not _UNTITLED.fullmatch(str(c.get("title") or ""))]
        num_untitled += len(chapters) - len(titled)
        if titled:
            pairs = (([c.get("start_time"), c.get("end_time")], c["title"]) for c in titled)
            duration = parse_duration(info, place) if info.get("duration") else None
            entries.append(Entry(place, name, parse_events(pairs, place), duration))
        else:
            bare.append(name)
    if not entries:
        raise InputError(f"{source}: yt-dlp found no chapters here, so there are no events to read")
    if bare:
        log.warning(
            f"{source}: videos left out, such as {bare[0]!r}, since they have no chapters: "
            f"{len(bare):,}"
        )
    if num_untitled:
        log.warning(f"{source}: chapters left out, since they have no title: {num_untitled:,}")
    return entries


def _videos(place: str, name: str | None, info: Any) -> Iterator[tuple[str, str, dict[str, Any]]]:
    if not is_info(info):
        raise InputError(f"{place}: this is not yt-dlp's description of a video")
    if info.get("_type") != "playlist":
        yield place, name or str(info.get("filename") or info.get("_filename") or info["id"]), info
    if not isinstance(entries := info.get("entries") or [], list):
        raise InputError(f"{place}: 'entries' must be a list of videos, not {entries!r:.40}")
    for number, entry in enumerate(entries, 1):
        # A video that could not be fetched is null.
        if entry is not None:
            yield from _videos(f"{place}, entry {number}", None, entry)


def video_beside(file_name: str) -> str | None:
    """yt-dlp names a video's file as it names this one, which is seldom by the site's id alone."""
    return file_name[: -len(_SUFFIX)] if file_name.lower().endswith(_SUFFIX) else None

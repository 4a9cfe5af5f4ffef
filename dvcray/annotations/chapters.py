"""The chapters in what yt-dlp writes with `--write-info-json`, `-j` or `-J`."""

import logging
import re
from collections.abc import Iterable, Iterator
from typing import Any

from dvcray.annotations.activitynet import parse_video
from dvcray.annotations.subsets import Gatherer, Subsets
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


def parse_chapters(infos: Iterable[tuple[str, str | None, Any]], source: str) -> Subsets:
    """Each has its place, and its video's name if its own file gives that.

    A video without chapters is unlabelled, and not one in which nothing happens.
    """
    gatherer, bare, num_untitled = Gatherer(), [], 0
    for place, name, info in (video for each in infos for video in _videos(*each)):
        chapters = info.get("chapters") or []
        if not isinstance(chapters, list) or not all(isinstance(c, dict) for c in chapters):
            raise InputError(f"{place}: 'chapters' is a list of objects, not {chapters!r:.40}")
        titled = [c for c in chapters if not _UNTITLED.fullmatch(str(c.get("title") or ""))]
        num_untitled += len(chapters) - len(titled)
        entry = {
            "duration": info.get("duration") or None,
            "timestamps": [[c.get("start_time"), c.get("end_time")] for c in titled],
            "sentences": [c["title"] for c in titled],
        }
        if titled:
            gatherer.add(place, name, *parse_video(entry, place))
        else:
            bare.append(name)
    if not (subsets := gatherer.subsets()):
        raise InputError(f"{source}: yt-dlp found no chapters here, so there are no events to read")
    if bare:
        log.warning(
            f"{source}: videos left out, such as {bare[0]!r}, since they have no chapters: "
            f"{len(bare):,}"
        )
    if num_untitled:
        log.warning(f"{source}: chapters left out, since they have no title: {num_untitled:,}")
    return subsets


def _videos(place: str, name: str | None, info: Any) -> Iterator[tuple[str, str, dict[str, Any]]]:
    if not is_info(info):
        raise InputError(f"{place}: this is not yt-dlp's description of a video")
    if info.get("_type") != "playlist":
        yield place, name or str(info.get("filename") or info.get("_filename") or info["id"]), info
    for number, entry in enumerate(info.get("entries") or [], 1):
        # A video that could not be fetched is null.
        if entry is not None:
            yield from _videos(f"{place}, entry {number}", None, entry)


def video_beside(file_name: str) -> str | None:
    """yt-dlp names a video's file as it names this one, which is seldom by the site's id alone."""
    return file_name[: -len(_SUFFIX)] if file_name.lower().endswith(_SUFFIX) else None

"""The text that `caption` writes: a video's id, then `START - END  SENTENCE` on each line."""

import re
from pathlib import PurePosixPath

from dvcray.annotations.subsets import Gatherer, Subsets
from dvcray.annotations.times import parse_time
from dvcray.errors import InputError
from dvcray.events import Event

_EVENT = re.compile(r"^[ \t]*(\d+:[\d:.]+) - (\d+:[\d:.]+)(?:[ \t]+(.*))?$", re.M)


def parse_timelines(text: str, source: str) -> Subsets | None:
    """The videos, or None if the text is not in this form."""
    name = PurePosixPath(source).stem.strip()
    if text.strip().rpartition("/")[2] != name and not _starts_as_timeline(text):
        return None
    gatherer, video_id = Gatherer(), ""
    for number, line in enumerate(text.split("\n"), 1):
        place = f"{source}: line {number}"
        if event := _EVENT.match(line):
            start, end = parse_time(event[1], place), parse_time(event[2], place)
            gatherer.add(place, video_id, [Event(start, end, (event[3] or "").strip())])
        elif not line.strip():
            video_id = ""
        elif video_id or line[0].isspace():
            raise InputError(f"{place}: {line.strip()!r:.60} is not START - END  SENTENCE")
        else:
            gatherer.add(place, video_id := line, [])
    return gatherer.subsets()


def _starts_as_timeline(text: str) -> bool:
    """Whether the first event comes after nothing but ids, with an empty line after each."""
    first = _EVENT.search(text)
    before = text[: first.start()].strip() if first else ""
    return bool(before) and not re.search(r"[^\n]\n[^\n]", before)

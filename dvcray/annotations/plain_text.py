"""Formats with an event on each line of plain text: `caption`'s own output, and Charades-STA."""

import re
from pathlib import PurePosixPath

from dvcray.annotations.subsets import Entries, Entry
from dvcray.annotations.text import numbered_lines
from dvcray.annotations.times import parse_time
from dvcray.errors import InputError
from dvcray.events import Event

_EVENT = re.compile(r"^[ \t]*(\d+:[\d:.]+) - (\d+:[\d:.]+)(?:[ \t]+(.*))?$", re.M)


def is_timeline(text: str, source: str) -> bool:
    """Whether the text is only its file's id, or only ids and empty lines precede an event."""
    if text.strip().rpartition("/")[2] == PurePosixPath(source).stem.strip():
        return True
    first = _EVENT.search(text)
    before = text[: first.start()].strip() if first else ""
    return bool(before) and not re.search(r"[^\n]\n[^\n]", before)


def parse_timelines(text: str, source: str) -> Entries:
    """Reads what `caption` writes: a video's id, then `START - END  SENTENCE` on each line."""
    video_id = ""
    for place, line in numbered_lines(text, source):
        if event := _EVENT.match(line):
            start, end = parse_time(event[1], place), parse_time(event[2], place)
            yield Entry(place, video_id, [Event(start, end, (event[3] or "").strip())])
        elif not line.strip():
            video_id = ""
        elif video_id or line[0].isspace():
            raise InputError(f"{place}: {line.strip()!r:.60} is not START - END  SENTENCE")
        else:
            yield Entry(place, video_id := line, [])


def parse_charades(text: str, source: str) -> Entries:
    for place, line in numbered_lines(text, source):
        if not line.strip():
            continue
        head, marks, sentence = line.partition("##")
        if not marks or len(fields := head.rsplit(maxsplit=2)) != 3:
            raise InputError(f"{place}: {line!r:.60} is not ID START END##SENTENCE")
        start, end = (parse_time(field, place) for field in fields[1:])
        yield Entry(place, fields[0], [Event(start, end, sentence.strip())])

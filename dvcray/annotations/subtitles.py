"""SRT and VTT files, named after their videos. Each cue is an event.

Subtitle libraries pass over a cue that they cannot read, and here that must be an error.
"""

import html
import logging
import re
from pathlib import PurePosixPath

from dvcray.annotations.text import read_text
from dvcray.annotations.times import parse_time
from dvcray.errors import InputError
from dvcray.events import VIDEO_SUFFIXES, AnnotatedVideo, Event, id_of, match_ids
from dvcray.storage import Location

log = logging.getLogger(__name__)

SUFFIXES = (".srt", ".vtt")
_LANGUAGE = re.compile(r"\.[a-z]{2,3}(-[A-Za-z]{2,4})?$")
_TIMING = re.compile(r"\s*([\d:.,]+)\s*-->\s*(\S+)(?:\s.*)?")
_BROKEN_TIMING = re.compile(
    r"\s*\d+:\d\d[\d:.,]*\s*[-\u2013\u2014>]+\s*\d+:\d\d|\s*-?\d+[:\uff1a][\d\W]{0,30}-->"
)
_NOT_TIMING = "is not START --> END"
_MARKUP = re.compile(
    r"</?(?:[biucv]|font|lang|ruby|rt)\b[^<>]{0,200}>|<[\d:.]{5,20}>|\{\\[^{}]{0,200}\}", re.I
)


def read_subtitles(source: Location) -> dict[str, AnnotatedVideo]:
    """From one file, or from all those under a folder."""
    listed = (
        [file for file, _ in source.children(recursive=True)] if source.is_folder() else [source]
    )
    visible = [file for file in listed if not file.name.startswith(".")]
    videos = {id_of(file.name) for file in visible if file.name.lower().endswith(VIDEO_SUFFIXES)}
    files: dict[str, Location] = {}
    for file in (file for file in visible if file.name.lower().endswith(SUFFIXES)):
        stem = PurePosixPath(file.name).stem
        name = stem if stem in videos or id_of(stem) != stem else _LANGUAGE.sub("", stem)
        if (other := files.setdefault(id_of(name), file)) != file:
            raise InputError(f"{other} and {file} are both for the video {name!r}; keep one")
    if not files:
        raise InputError(f"{source}: this folder has no .srt or .vtt file; name an annotation file")
    if bare := videos - match_ids(videos, files).keys():
        log.warning(f"{source}: {len(bare):,} videos, such as {min(bare)!r}, have no subtitles")
    return {key: AnnotatedVideo(key, None, _cues(file)) for key, file in files.items()}


def _cues(file: Location) -> tuple[Event, ...]:
    lines = read_text(file).split("\n")
    cues: list[tuple[float, float, list[str]]] = []
    starts_block, is_skipped = True, False
    for number, (line, following) in enumerate(zip(lines, [*lines[1:], ""], strict=True), 1):
        place = f"{file}: line {number}"
        if timing := _TIMING.fullmatch(line):
            cues.append((parse_time(timing[1], place), parse_time(timing[2], place), []))
            is_skipped = False
        elif _BROKEN_TIMING.match(line):
            raise InputError(f"{place}: {line!r:.60} {_NOT_TIMING}")
        elif line.strip():
            if starts_block:
                is_skipped = bool(re.match(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)", line))
            is_label = _TIMING.fullmatch(following) and (starts_block or line.strip().isdecimal())
            if not (is_skipped or is_label):
                if starts_block and line.strip().isdecimal():
                    raise InputError(f"{file}: line {number + 1}: {following!r:.60} {_NOT_TIMING}")
                if not cues:
                    raise InputError(f"{place}: {line!r:.60} comes before any START --> END")
                cues[-1][2].append(line)
        starts_block = not line.strip()
    return tuple(
        Event(start, end, " ".join(html.unescape(_MARKUP.sub("", " ".join(text))).split()))
        for start, end, text in cues
    )

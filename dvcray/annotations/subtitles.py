"""SRT and VTT files. Each cue is an event, unless the cues roll.

Subtitle libraries pass over a cue that they cannot read, and here that must be an error.
"""

import html
import re
from dataclasses import dataclass, field
from itertools import pairwise

from dvcray.annotations.times import parse_time
from dvcray.errors import InputError
from dvcray.events import Event

SUFFIXES = (".srt", ".vtt")
_TIMING = re.compile(r"\s*([\d:.,]+)\s*-->\s*(\S+)(?:\s.*)?")
_BROKEN_TIMING = re.compile(
    r"\s*\d+:\d\d[\d:.,]*\s*[-\u2013\u2014>]+\s*\d+:\d\d|\s*-?\d+[:\uff1a][\d\W]{0,30}-->"
)
_NOT_TIMING = "is not START --> END"
_WORD_TIME = re.compile(r"<[\d:.]{5,20}>")
_LINE_BREAK = re.compile(r"</?(?:br|p|div)\b[^<>]{0,200}>", re.I)
_MARKUP = re.compile(
    r"</?(?:[biucv]|font|lang|ruby|rt|span|em|strong|strike|small|big|su[bp]|center)\b[^<>]{0,200}>"
    rf"|</?[as]>|<a href[^<>]{{0,500}}>|{_WORD_TIME.pattern}|\{{\\[^{{}}]{{0,200}}\}}",
    re.I,
)
_MAX_ROLLED_LINES = 4


@dataclass
class _Cue:
    start_seconds: float
    end_seconds: float
    lines: list[str] = field(default_factory=list)
    has_word_times: bool = False

    @property
    def is_hold(self) -> bool:
        """Whether it is one of the 10 ms cues that YouTube shows while the lines move up."""
        return round(self.end_seconds - self.start_seconds, 3) == 0.01


def parse_subtitles(text: str, source: str) -> tuple[Event, ...]:
    cues = _cues(text, source)
    if _are_rolling(cues):
        cues = _unrolled(cues)
    return tuple(Event(c.start_seconds, c.end_seconds, _plain(" ".join(c.lines))) for c in cues)


def _cues(text: str, source: str) -> list[_Cue]:
    lines = text.split("\n")
    cues: list[_Cue] = []
    starts_block, is_skipped, follows_timing = True, False, False
    for number, (line, following) in enumerate(zip(lines, [*lines[1:], ""], strict=True), 1):
        place = f"{source}: line {number}"
        if timing := _TIMING.fullmatch(line):
            cues.append(_Cue(parse_time(timing[1], place), parse_time(timing[2], place)))
            is_skipped = False
        elif _BROKEN_TIMING.match(line):
            raise InputError(f"{place}: {line!r:.60} {_NOT_TIMING}")
        elif line.strip():
            if starts_block:
                is_skipped = bool(re.match(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)", line))
            is_label = _TIMING.fullmatch(following) and (starts_block or line.strip().isdecimal())
            if not (is_skipped or is_label):
                is_whole_cue = cues and not cues[-1].lines and not following.strip()
                if starts_block and line.strip().isdecimal() and not is_whole_cue:
                    raise InputError(
                        f"{source}: line {number + 1}: {following!r:.60} {_NOT_TIMING}"
                    )
                if not cues:
                    raise InputError(f"{place}: {line!r:.60} comes before any START --> END")
                cues[-1].lines.append(line)
                cues[-1].has_word_times |= bool(_WORD_TIME.search(line))
        # YouTube fills a cue's empty top line with a space.
        starts_block = not line.strip() and not (line and follows_timing)
        follows_timing = bool(timing)
    return cues


def _plain(text: str) -> str:
    return " ".join(html.unescape(_MARKUP.sub("", _LINE_BREAK.sub(" ", text))).split())


def _are_rolling(cues: list[_Cue]) -> bool:
    """Whether cues repeat the lines above the new one, as automatic and roll-up captions do.

    People repeat themselves too, so one repeated line is not enough without YouTube's other signs.
    """
    num_rolled = 0
    for before, cue in pairwise(cues):
        num_carried = _num_carried(before, cue)
        if num_carried and (cue.is_hold or (cue.has_word_times and num_carried < len(cue.lines))):
            return True
        num_rolled += 0 < num_carried < len(cue.lines)
    return num_rolled > 1 and 2 * num_rolled >= len(cues)


def _unrolled(cues: list[_Cue]) -> list[_Cue]:
    """Keeps each line only in the cue that first shows it."""
    counts = [0, *(_num_carried(before, cue) for before, cue in pairwise(cues))]
    return [
        _Cue(cue.start_seconds, cue.end_seconds, cue.lines[count:])
        for cue, count in zip(cues, counts, strict=True)
        if _plain(" ".join(cue.lines[count:]))
    ]


def _num_carried(before: _Cue, cue: _Cue) -> int:
    """How many of a cue's first lines are the last ones of the cue before."""
    old = [_plain(line) for line in before.lines[-_MAX_ROLLED_LINES:]]
    new = [_plain(line) for line in cue.lines[:_MAX_ROLLED_LINES]]
    # The last of several lines is new, and so is a line with word times or after a pause.
    is_paused = cue.start_seconds - before.end_seconds > 0.1
    has_news = not cue.is_hold and (len(new) > 1 or cue.has_word_times or is_paused)
    most = len(new) - has_news
    return next((count for count in range(most, 0, -1) if old[-count:] == new[:count]), 0)

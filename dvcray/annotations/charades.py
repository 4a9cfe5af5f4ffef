"""Charades-STA's text: `ID START END##SENTENCE` on each line."""

from dvcray.annotations.subsets import Gatherer, Subsets
from dvcray.annotations.times import parse_time
from dvcray.errors import InputError
from dvcray.events import Event


def parse_charades(text: str, source: str) -> Subsets:
    gatherer = Gatherer()
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        place = f"{source}: line {number}"
        head, marks, sentence = line.partition("##")
        if not marks or len(fields := head.rsplit(maxsplit=2)) != 3:
            raise InputError(f"{place}: {line!r:.60} is not ID START END##SENTENCE")
        start, end = (parse_time(field, place) for field in fields[1:])
        gatherer.add(place, fields[0], [Event(start, end, sentence.strip())])
    return gatherer.subsets()

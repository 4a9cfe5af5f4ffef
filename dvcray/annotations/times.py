"""Times as people write them: seconds with either decimal mark, or a clock."""

import math
import re
import unicodedata
from collections.abc import Collection
from decimal import Decimal
from typing import Any

from dvcray.errors import InputError

CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]?\d(?:[.,]\d{1,9})?)")
_NUMBER = re.compile(
    r"([+-]?[\d.,]{1,30}(?:e[+-]?\d{1,2})?) ?(ms|s|secs?|seconds?)?", re.IGNORECASE
)
_MAY_BE_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")


def decimal_mark(cells: Collection[str], usual: str | None) -> str | None:
    """The decimal mark that the cells show unambiguously, or `usual` if none has a point."""
    numbers = (found[1] for cell in cells if (found := _NUMBER.fullmatch(_plain(cell))))
    clear = (number for number in numbers if not _MAY_BE_GROUPED.fullmatch(number))
    marks = {found[1] for number in clear if (found := re.search(r"([.,])\d*$", number))}
    if len(marks) == 1:
        return marks.pop()
    return None if any("." in cell for cell in cells) else usual


def parse_time(text: str, place: str, mark: str | None = None, in_ms: bool = False) -> float:
    """Parses a time into seconds. `mark` is the file's decimal mark, if it is known."""
    text = _plain(text)
    if clock := CLOCK.fullmatch(text):
        hours, minutes, seconds = clock.groups("0")
        # In decimal, so that 1:02.3 is the very float that 62.3 is.
        return float(3600 * int(hours) + 60 * int(minutes) + Decimal(seconds.replace(",", ".")))
    if found := _NUMBER.fullmatch(text):
        number, unit = found[1], (found[2] or "").lower()
        doubt = _MAY_BE_GROUPED.fullmatch(number)
        if doubt and doubt[1] != (mark or "."):
            raise InputError(
                f"{place}: {text!r} could be a decimal or a number of thousands; write times "
                "with a decimal point and no thousands mark"
            )
        whole, last_mark, fraction = re.split(r"([.,])(?!.*[.,])|$", number, maxsplit=1)
        if not last_mark or re.fullmatch(rf"[+-]?(\d*|\d{{1,3}}([^\d{last_mark}]\d{{3}})+)", whole):
            digits = f"{re.sub('[.,]', '', whole)}{'.' * bool(last_mark)}{fraction}"
            if re.match(r"[+-]?\.?\d", digits):
                return float(
                    Decimal(digits) / (1000 if unit == "ms" or (in_ms and not unit) else 1)
                )
    raise InputError(f"{place}: {text!r:.40} is not a time; write seconds, M:SS or H:MM:SS.mmm")


def parse_seconds(value: Any, place: str) -> float:
    """Parses a time in JSON, which is a finite number or a string."""
    if isinstance(value, str) and ":" in value:
        return parse_time(value, place)
    if isinstance(value, bool) or (seconds := as_finite(value)) is None:
        raise InputError(f"{place}: {value!r:.40} is not a finite number of seconds")
    return seconds


def parse_span(value: Any, place: str) -> tuple[float, float]:
    """Parses a start and an end in JSON, and keeps their order."""
    if not isinstance(value, list) or len(value) != 2:
        raise InputError(f"{place}: a timestamp is [start, end], not {value!r:.40}")
    return parse_seconds(value[0], place), parse_seconds(value[1], place)


def as_finite(value: Any) -> float | None:
    try:
        return number if math.isfinite(number := float(value)) else None
    except (TypeError, ValueError, OverflowError):
        return None


def _plain(text: str) -> str:
    """Makes the digits ordinary, and takes out spaces between groups of three."""
    return re.sub(r"(?<=\d) (?=\d{3}\b)", "", unicodedata.normalize("NFKC", text).strip())

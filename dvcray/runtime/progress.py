"""Progress on stderr: a live bar on a terminal, and a line now and then in a log."""

import logging
import sys
from time import monotonic
from typing import Self

from tqdm import tqdm

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 15


class Progress:
    """Counts work done, and shows its rate and the time left."""

    def __init__(self, title: str, total: int, unit: str = "videos", done: int = 0) -> None:
        self._title, self._total, self._unit = title, total, unit
        self._done = done
        self._first: tuple[float, int] | None = None
        self._last_line = monotonic()
        self._bar = tqdm(
            desc=title,
            total=total,
            initial=done,
            unit=f" {unit}",
            leave=False,
            dynamic_ncols=True,
            disable=not sys.stderr.isatty(),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.close()

    def advance(self, count: int = 1) -> None:
        self._done += count
        self._bar.update(count)
        now = monotonic()
        if self._first is None:
            # The wait for the first result is mostly start-up, and says little about the rate.
            self._first, self._last_line = (now, self._done), now
        elif self._bar.disable and now - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = now
            started, done_then = self._first
            rate = (self._done - done_then) / (now - started)
            left = tqdm.format_interval((self._total - self._done) / rate) if rate else "?"
            log.info(
                f"{self._title}: {self._done:,}/{self._total:,} {self._unit}, "
                f"{rate:.3g} a second, {left} left"
            )

"""What `predict` has done so far, so that the same command does only what is new or changed."""

import time
from collections.abc import Iterator, Mapping, Sequence

from dvcray.annotations.files import read_predictions
from dvcray.events import Event
from dvcray.outputs.predictions import write_predictions
from dvcray.storage.location import Location

_SECONDS_BETWEEN_PARTS = 15
_MAX_SORTED_VIDEOS = 10_000

Stamps = Mapping[str, str]
"""For each video, a digest of all that its events depend on, apart from the model."""


class Journal:
    """One model's folder of predictions files, each written whole."""

    def __init__(self, folder: Location) -> None:
        self.folder = folder
        self._unwritten: dict[str, Sequence[Event]] = {}
        self._last_written = time.monotonic()

    def add(self, video_id: str, stamp: str, events: Sequence[Event]) -> None:
        self._unwritten[f"{stamp} {video_id}"] = events
        if time.monotonic() - self._last_written >= _SECONDS_BETWEEN_PARTS:
            self.close()

    def close(self) -> None:
        if self._unwritten:
            write_predictions(self.folder / f"part-{time.time_ns()}.json", self._unwritten)
        self._unwritten, self._last_written = {}, time.monotonic()

    def read(self, stamps: Stamps) -> Iterator[tuple[str, list[Event]]]:
        """Yields these videos once each: by id or, if that would fill memory, as they were done."""
        found = self._read(stamps)
        return iter(sorted(found)) if len(stamps) <= _MAX_SORTED_VIDEOS else found

    def _read(self, stamps: Stamps) -> Iterator[tuple[str, list[Event]]]:
        wanted = {f"{stamp} {video_id}": video_id for video_id, stamp in stamps.items()}
        for file, _ in self.folder.children():
            if file.name.startswith("part-"):
                for key, events in read_predictions(file).items():
                    if key in wanted:
                        yield wanted.pop(key), events

"""The predictions that a long job has made so far, so that the same command goes on from them."""

import time
import uuid
from collections.abc import Iterator, Mapping, Sequence

from dvcray.annotations.files import read_predictions
from dvcray.events import Event
from dvcray.outputs.predictions import write_predictions
from dvcray.storage.location import Location

_SECONDS_BETWEEN_PARTS = 15


class Journal:
    """A folder of predictions files, each written whole. A video is known by its id and stamp."""

    def __init__(self, folder: Location, stamps: Mapping[str, str]) -> None:
        self._folder = folder
        self._keys = {video_id: f"{stamp} {video_id}" for video_id, stamp in stamps.items()}
        self._unwritten: dict[str, Sequence[Event]] = {}
        self._last_written = time.monotonic()

    def add(self, video_id: str, events: Sequence[Event]) -> None:
        self._unwritten[self._keys[video_id]] = events
        if time.monotonic() - self._last_written >= _SECONDS_BETWEEN_PARTS:
            self.close()

    def close(self) -> None:
        if self._unwritten:
            write_predictions(self._folder / f"part-{uuid.uuid4().hex}.json", self._unwritten)
        self._unwritten, self._last_written = {}, time.monotonic()

    def read(self) -> Iterator[tuple[str, list[Event]]]:
        """Yields each wanted video that is there, once, holding one part at a time."""
        wanted = {key: video_id for video_id, key in self._keys.items()}
        for file, _ in self._folder.children():
            if file.name.startswith("part-"):
                for key, events in read_predictions(file).items():
                    if key in wanted:
                        yield wanted.pop(key), events

"""Results as pandas data frames, with a row for each event or hit."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any, TypeVar

from dvcray.events import Event

T = TypeVar("T")


class Rows(list[T]):
    """A list of events or hits."""

    def __init__(self, kind: type[T], rows: Iterable[T]) -> None:
        super().__init__(rows)
        self._columns = [field.name for field in fields(kind)]  # type: ignore[arg-type]

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(list(self), columns=self._columns)


def events_frame(events: Mapping[str, Iterable[Event]]) -> Any:
    pairs = [(key, event) for key, own in events.items() for event in own]
    frame = Rows(Event, (event for _, event in pairs)).to_pandas()
    frame.insert(0, "video", [key for key, _ in pairs])
    return frame.astype({"confidence": float, "sentence_confidence": float})

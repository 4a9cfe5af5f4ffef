"""The videos whose labels shaped a model, so that nobody mistakes them for held-out ones."""

import dataclasses
from dataclasses import dataclass
from typing import Self

from dvcray.config.settings import Settings
from dvcray.config.validation import validate
from dvcray.storage.json_files import read_json, write_json
from dvcray.storage.location import Location

_FILE = "videos.json"


@dataclass(frozen=True)
class SeenVideos(Settings):
    """Ids, those of a tuner inside the model included. The card's format version covers them."""

    trained_on: tuple[str, ...] = ()
    selected_on: tuple[str, ...] = ()
    """Their scores chose the checkpoint."""

    @property
    def uses(self) -> dict[str, tuple[str, ...]]:
        """The ids, by the words that tell a user how each shaped the model."""
        return {"was trained on": self.trained_on, "was selected on": self.selected_on}

    @classmethod
    def read(cls, folder: Location) -> Self:
        return validate(cls, read_json(folder / _FILE), str(folder / _FILE))

    def write(self, folder: Location) -> None:
        write_json(folder / _FILE, dataclasses.asdict(self))

    def __or__(self, other: Self) -> Self:
        return type(self)(
            tuple(sorted({*self.trained_on, *other.trained_on})),
            tuple(sorted({*self.selected_on, *other.selected_on})),
        )

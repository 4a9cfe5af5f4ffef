"""A trained captioner that travels inside another model, to find its events."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Self

from dvcray.errors import InputError
from dvcray.models.folder import SEGMENTER_FOLDER, TrainedModel, load_model
from dvcray.models.interface import Captioner
from dvcray.models.seen import SeenVideos
from dvcray.storage.location import Location

OpenModel = Callable[[str], AbstractContextManager[Location]]
"""Gives a local folder for a model's path or URI."""


@dataclass(frozen=True)
class SegmenterModel:
    model: TrainedModel
    seen: SeenVideos
    files: Mapping[str, bytes]
    """Its folder, less any bundled backbone."""

    @classmethod
    def open(cls, name: str, open_model: OpenModel) -> Self:
        with open_model(name) as folder:
            return cls.read(folder)

    @classmethod
    def read(cls, folder: Location) -> Self:
        model, seen = load_model(folder), SeenVideos.read(folder)
        files = {file.name: file.read_bytes() for file, info in folder.children() if info.is_file}
        if model.card.spec.needs_segments or not isinstance(model.captioner, Captioner):
            raise InputError(
                f"segmenter: the model {model.card.name!r} has not learnt to find events; give a "
                "trained PDVC, PDVC-plus or SGR"
            )
        return cls(replace(model, bundled_backbone=None), seen, files)

    def write(self, model_folder: Location) -> None:
        for name, content in self.files.items():
            (model_folder / SEGMENTER_FOLDER / name).write_bytes(content)

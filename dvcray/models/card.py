"""A model folder's description, which can be read without torch."""

import dataclasses
from dataclasses import dataclass
from typing import Self

from dvcray.errors import InputError
from dvcray.features.spec import FeatureSpec
from dvcray.json_files import read_json, require_format, write_json
from dvcray.models.kinds import ModelConfig
from dvcray.models.tuner.config import TunerConfig
from dvcray.models.windows import Windows
from dvcray.settings import Settings
from dvcray.storage import Location
from dvcray.validation import validate

CARD_FILE = "model.json"
_FORMAT, _FORMAT_VERSION = "dvcray model", 1


@dataclass(frozen=True)
class ModelCard(Settings):
    name: str
    dvcray_version: str
    model: ModelConfig
    features: FeatureSpec
    scores: dict[str, float]
    """Of these weights, on the validation videos."""
    score_signature: str
    data_fingerprint: str
    num_training_videos: int
    vocabulary: tuple[str, ...]
    tuner: TunerConfig | None = None
    """Of the frozen tuner whose weights are among a captioner's."""
    windows: Windows | None = None
    """How it captions a video that is far longer than its training videos."""

    @classmethod
    def read(cls, folder: Location) -> Self:
        file = folder / CARD_FILE
        if not file.is_file():
            cause = f"it has no {CARD_FILE}" if folder.is_folder() else "there is no such folder"
            cause = "it is a file, and a model is a folder" if folder.is_file() else cause
            raise InputError(f"{folder}: not a model: {cause}")
        document = read_json(file)
        require_format(document, _FORMAT, _FORMAT_VERSION, file)
        del document["format"], document["format_version"]
        return validate(cls, document, str(file))

    def write(self, folder: Location) -> None:
        header = {"format": _FORMAT, "format_version": _FORMAT_VERSION}
        write_json(folder / CARD_FILE, header | dataclasses.asdict(self), indent=2)

"""A model folder's description, which can be read without torch."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint
from typing import Any, Self

import numpy as np

from dvcray.config.files import apply_overrides
from dvcray.config.released import former_values
from dvcray.config.settings import Settings, positive
from dvcray.config.validation import validate
from dvcray.errors import InputError
from dvcray.features.spec import FeatureSpec
from dvcray.models.capabilities import Composed
from dvcray.models.registry import MODELS, AnyModelConfig, spec_of
from dvcray.models.spec import ModelSpec
from dvcray.models.tuner.config import TunerConfig
from dvcray.storage.formats import StoredFormat
from dvcray.storage.location import Location

CARD_FILE = "model.json"
_FORMAT = StoredFormat("dvcray model", 2)
_FAR_LONGER = 1.5


@dataclass(frozen=True)
class WindowSizes(Settings):
    length_seconds: float = positive(1.0)
    above_seconds: float = positive(1.0)
    """Only a longer video is cut into windows."""
    stride_seconds: float | None = field(default=None, metadata={"gt": 0})
    """The time between the windows' starts, if the model trained on windows."""

    @classmethod
    def fitting(cls, durations_seconds: Collection[float]) -> Self:
        """Chooses them for a model that trained on videos of these lengths."""
        # Long among them, so that it holds whole events, and an outlier decides nothing.
        length, longest = np.percentile(list(durations_seconds), [75, 99]).tolist()
        return cls(length, _FAR_LONGER * longest)


@dataclass(frozen=True)
class ModelCard(Settings):
    name: str
    dvcray_version: str
    model: AnyModelConfig
    features: FeatureSpec
    scores: dict[str, float] = field(default_factory=dict)
    """The validation scores of the stored weights."""
    score_signature: str = ""
    data_fingerprint: str = ""
    num_training_videos: int = 0
    vocabulary: tuple[str, ...] = ()
    tuner: TunerConfig | None = None
    """The config of the frozen tuner whose weights are among a captioner's."""
    windows: WindowSizes | None = None
    """How it captions a video that is longer than its training videos or windows."""
    table: str | None = None
    """Where its feature table was. Format version 1 has neither this nor what follows."""
    table_fingerprint: str | None = None
    has_segmenter: bool = False
    """Whether another model, in a folder inside this one, finds the events."""

    @property
    def spec(self) -> ModelSpec[Any]:
        return spec_of(self.model)

    @property
    def plugins(self) -> list[EntryPoint]:
        """The parts of this model that other packages add, apart from those of its segmenter."""
        parts = spec.plugins() if isinstance(spec := self.spec, Composed) else []
        return [*filter(None, [MODELS.plugin_of(self.model.kind)]), *parts]

    @property
    def trained_windows(self) -> WindowSizes | None:
        """The windows that the model trained on, if it did not take its videos whole."""
        return self.windows if self.windows and self.windows.stride_seconds else None

    @property
    def tuned_shape(self) -> tuple[int, int] | None:
        """The frames and width that a tuner takes and gives for each video. Others have none."""
        if not isinstance(self.model, TunerConfig):
            return None
        return self.model.num_frames, self.features.width

    @classmethod
    def read(cls, folder: Location) -> Self:
        file = folder / CARD_FILE
        if not file.is_file():
            cause = f"it has no {CARD_FILE}" if folder.is_folder() else "there is no such folder"
            cause = "it is a file, and a model is a folder" if folder.is_file() else cause
            raise InputError(f"{folder}: not a model: {cause}")
        stored = _FORMAT.read(file)
        card = validate(cls, stored, str(file))
        former = former_values(card, stored)
        return validate(cls, apply_overrides(stored, former), str(file)) if former else card

    def write(self, folder: Location) -> None:
        _FORMAT.write(folder / CARD_FILE, dataclasses.asdict(self), indent=2)

"""The model with no training, as a kind."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from dvcray.errors import InputError
from dvcray.models.pretrained.config import PretrainedConfig
from dvcray.models.spec import ModelConfig, ModelInputs, ModelSpec, TrainingSetup
from dvcray.runtime.hub import PretrainedNetwork, absolute_name

if TYPE_CHECKING:
    from dvcray.models.interface import Phase
    from dvcray.models.pretrained.model import PretrainedCaptioner

C = TypeVar("C", bound=PretrainedConfig)
_ALLOWED_SERVER = "DVCRAY_ALLOW_SERVER"


class PretrainedSpec(ModelSpec[C]):
    config_class: ClassVar[type[ModelConfig]] = PretrainedConfig
    needs_training: ClassVar[bool] = False
    reads_frames = True

    @property
    def needs_device(self) -> bool:
        return self.config.describer.server.url is None

    @property
    def needs_speech(self) -> bool:
        return self.config.speech.enabled

    @property
    def needs_pixels(self) -> bool:
        return self.config.describer.max_frames > 0

    @property
    def local_folders(self) -> list[str]:
        name = self.config.describer.name
        return [name] if self.needs_device and Path(name).is_dir() else []

    def build(self, inputs: ModelInputs) -> PretrainedCaptioner:
        from dvcray.models.pretrained.model import PretrainedCaptioner

        return PretrainedCaptioner(self.config, inputs)

    def phases(self, model: Any, setup: TrainingSetup) -> list[Phase[Any]]:
        return []

    def pinned(self) -> C:
        describer = self.config.describer
        if describer.server.url:
            return self.config
        name = absolute_name(describer.name)
        revision = PretrainedNetwork(name, describer.revision, "a vision-language model").revision
        return replace(self.config, describer=replace(describer, name=name, revision=revision))

    def require_trusted(self) -> None:
        url = self.config.describer.server.url
        if url and os.environ.get(_ALLOWED_SERVER, "").rstrip("/") != url.rstrip("/"):
            raise InputError(
                f"this model sends frames, and any speech or key, to {url!r:.200}. To allow that, "
                f"set {_ALLOWED_SERVER} to that address"
            )

    def bundle(self, folder: Path) -> None:
        from dvcray.models.pretrained.loading import load_language_model
        from dvcray.models.pretrained.model import DESCRIBER_FOLDER
        from dvcray.runtime.hardware import Hardware

        describer, cpu = self.config.describer, Hardware.choose("cpu", "float32")
        if not describer.server.url:
            load_language_model(describer.name, describer, cpu).save(folder / DESCRIBER_FOLDER)

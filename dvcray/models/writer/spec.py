"""The writer as a kind of model."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dvcray.annotations.words import split_words
from dvcray.events import Event
from dvcray.models.pretrained.spec import PretrainedSpec
from dvcray.models.spec import ModelConfig, ModelInputs, TrainingSetup
from dvcray.models.writer.config import WriterConfig
from dvcray.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from dvcray.models.interface import Phase
    from dvcray.models.writer.model import Writer


class WriterSpec(PretrainedSpec[WriterConfig]):
    config_class = WriterConfig
    needs_training = True

    @property
    def frame_encoder(self) -> str | None:
        if not (describer := self.config.describer).max_frames:
            return None
        size = f"{describer.frame_width}x{describer.frame_height}"
        return f"{Path(describer.name).name[:60]}-{str(describer.revision)[-12:]}-{size}"

    def build(self, inputs: ModelInputs) -> Writer:
        from dvcray.models.writer.model import Writer

        return Writer(self.config, inputs)

    def phases(self, model: Writer, setup: TrainingSetup) -> list[Phase[Any]]:
        from dvcray.models.writer.phase import WriterPhase

        return [WriterPhase(model, setup.frame_cache, setup)]

    def limits(self, videos: Collection[Sequence[Event]], vocabulary: Vocabulary) -> Iterator[str]:
        most = self.config.describer.max_tokens
        lengths = [len(split_words(event.sentence)) for events in videos for event in events]
        if (share := sum(length > most for length in lengths) / len(lengths)) > 0.1:
            yield (
                f"{share:.0%} of the training sentences are longer than the model may write; raise "
                f"model.describer.max_tokens from {most}"
            )

    def require_continuable(self, parent: ModelConfig) -> None:
        assert isinstance(parent, WriterConfig)
        if parent.describer.revision != self.config.describer.revision:
            raise ValueError(f"adapts {parent.describer.name} at {parent.describer.revision}")
        if parent.lora != self.config.lora:
            raise ValueError(f"has other adapters: {parent.lora}")

    def export(self, model: Writer, folder: Path) -> None:
        from dvcray.models.writer.adapters import ADAPTER_FOLDER

        describer = self.config.describer
        model.adapters.export(folder / ADAPTER_FOLDER, describer.name, describer.revision)

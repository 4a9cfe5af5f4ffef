"""Describes clips with a transformers model in this process."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dvcray.errors import InputError
from dvcray.models.describers.config import DescriberConfig
from dvcray.models.describers.interface import Candidate, Clip, Describer
from dvcray.models.describers.sentences import first_sentence, without_afterthought
from dvcray.models.spec import ModelInputs
from dvcray.runtime.hub import PretrainedNetwork, absolute_name, folder_revision
from dvcray.text.tower import NoTextTowerError, text_tower

if TYPE_CHECKING:
    from dvcray.models.describers.language_model import Inputs, LanguageModel
    from dvcray.runtime.hardware import Hardware
    from dvcray.text.encoder import TextEncoder

log = logging.getLogger(__name__)

_BUNDLE_FOLDER = "describer"


class TransformersDescriber(Describer[DescriberConfig]):
    language_model: LanguageModel
    """It is there after `load`."""

    def __init__(self, config: DescriberConfig, inputs: ModelInputs) -> None:
        super().__init__(config, inputs)
        self.first_words = config.first_words
        self._stream = inputs.features.streams[0]
        bundled = inputs.folder and inputs.folder / _BUNDLE_FOLDER
        # Decided here, so that a node which cannot see the copy gives the same confidences.
        self._bundled = Path(bundled) if bundled and bundled.is_folder() else None
        self._tower: TextEncoder | None = None

    @classmethod
    def pinned(cls, config: DescriberConfig) -> DescriberConfig:
        name = absolute_name(config.name)
        revision = PretrainedNetwork(name, config.revision, "a vision-language model").revision
        return replace(config, name=name, revision=revision)

    @property
    def weights(self) -> str:
        """A node that cannot see the bundled copy loads the same weights by name."""
        return str(self._bundled if self._bundled and self._bundled.is_dir() else self.config.name)

    @property
    def local_folders(self) -> list[str]:
        return [self.config.name] if Path(self.config.name).is_dir() else []

    def load(self, hardware: Hardware) -> None:
        self.load_language_model(hardware)
        # A bundled backbone has no text tower, and such a model must download nothing.
        if self.config.confidence == "match" and not self._bundled:
            try:
                self._tower = text_tower(self._stream, str(hardware.device))
            except NoTextTowerError:
                log.info(
                    "The backbone has no text tower, so a sentence's confidence is its likelihood"
                )

    def load_language_model(self, hardware: Hardware) -> None:
        from dvcray.models.describers.loading import load_language_model

        config, weights = self.config, self.weights
        is_own_folder = weights == config.name and Path(weights).is_dir()
        if is_own_folder and config.revision not in (None, folder_revision(Path(weights))):
            raise InputError(f"{weights}: these are not the weights that the model was made with")
        self.language_model = load_language_model(weights, config, hardware)

    def bundle(self, folder: Path) -> None:
        from dvcray.runtime.hardware import Hardware

        self.load_language_model(Hardware.choose("cpu", "float32"))
        self.language_model.save(folder / _BUNDLE_FOLDER)

    def describe(self, clips: Sequence[Clip]) -> list[list[Candidate]]:
        def inputs_of(rows: list[int]) -> Inputs:
            pixels, speech = [clips[n].pixels for n in rows], [clips[n].speech for n in rows]
            return self.language_model.inputs(
                pixels, self.config.question, self.first_words, speech
            )

        return self.generate(clips, inputs_of)

    def generate(
        self, clips: Sequence[Clip], inputs_of: Callable[[list[int]], Inputs]
    ) -> list[list[Candidate]]:
        """Decodes the clips that have the same number of frames together."""
        from dvcray.models.describers.generation import decode

        config, rows_by_count = self.config, defaultdict(list)
        for row, clip in enumerate(clips):
            rows_by_count[len(clip.times_seconds)].append(row)
        written = {}
        for rows in rows_by_count.values():
            options = config.candidates, config.max_tokens, config.end_chance
            decoded = decode(self.language_model, inputs_of(rows), *options)
            for row, own in zip(rows, decoded, strict=True):
                written[row] = [Candidate(self._sentence(text), chance) for text, chance in own]
        return [self._rescored(clip, written[row]) for row, clip in enumerate(clips)]

    def _sentence(self, continuation: str) -> str:
        sentence = first_sentence(self.first_words + continuation)
        return without_afterthought(sentence) if self.config.end_chance < 1 else sentence

    def _rescored(self, clip: Clip, candidates: list[Candidate]) -> list[Candidate]:
        """With a text tower, each confidence becomes the sentence's cosine with the frames."""
        if self._tower is None:
            return candidates
        sentences = [each.sentence for each in candidates]
        vectors = self._tower.embed(sentences).astype(np.float32)
        cosines = vectors @ clip.features / np.linalg.norm(vectors, axis=1)
        return [*map(Candidate, sentences, cosines.clip(0, 1).tolist())]

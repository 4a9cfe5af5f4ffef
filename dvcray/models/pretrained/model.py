"""The model that needs no labels. It loads its networks only where it first writes."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dvcray.errors import InputError
from dvcray.events import Event
from dvcray.features.record import VideoFeatures
from dvcray.models.frames import Candidate, Clip, Finder, FrameCaptioner
from dvcray.models.interface import Example
from dvcray.models.pretrained import change_points, sentences
from dvcray.models.pretrained.config import KeepConfig, PretrainedConfig
from dvcray.models.pretrained.context import speech_around
from dvcray.models.pretrained.keyframes import keyframe_times
from dvcray.models.pretrained.selection import surest
from dvcray.models.spec import ModelInputs
from dvcray.runtime.hardware import Hardware
from dvcray.runtime.hub import folder_revision
from dvcray.video.sampling import Framing

if TYPE_CHECKING:
    from dvcray.models.pretrained.checker import Checker
    from dvcray.models.pretrained.language_model import LanguageModel
    from dvcray.models.pretrained.server import ServerDescriber

log = logging.getLogger(__name__)

DESCRIBER_FOLDER = "describer"
_BICUBIC = 3
_FRAMES_PER_BATCH = {"cpu": 16, "cuda": 96}


class PretrainedCaptioner(FrameCaptioner):
    def __init__(self, config: PretrainedConfig, inputs: ModelInputs) -> None:
        super().__init__()
        self.config, self._stream = config, inputs.features.streams[0]
        if config.speech.enabled and not inputs.features.speech:
            raise InputError(
                f"model.speech.enabled: the features are {inputs.features}, with no speech; add it "
                "with `dvcray extract --speech` or `dvcray import-transcripts`"
            )
        self._bundled = inputs.folder and inputs.folder / DESCRIBER_FOLDER
        # Decided here, so that a node which cannot see the copy gives the same confidences.
        self._is_bundled = bool(self._bundled and self._bundled.is_dir())
        self._hardware = Hardware.choose("cpu", "float32")

    @property
    def _weights(self) -> str:
        """A node that cannot see the bundled copy loads the same weights by name."""
        bundled = self._bundled
        return str(bundled if bundled and bundled.is_dir() else self.config.describer.name)

    def place_on(self, hardware: Hardware) -> None:
        super().place_on(hardware)
        self._hardware = hardware

    def load(self) -> None:
        _ = self._server if self.config.describer.server.url else self.language_model, self._checker

    @property
    def framing(self) -> Framing:
        describer = self.config.describer
        return Framing(describer.frame_width, describer.frame_height, resample=_BICUBIC)

    @property
    def first_words(self) -> str:
        return self.config.describer.first_words

    def batch_size(self, device: str) -> int:
        describer = self.config.describer
        if describer.server.url:
            return 4 * describer.server.concurrency
        most = _FRAMES_PER_BATCH[device] // max(describer.max_frames, 1)
        return describer.batch_size or max(1, most)

    def find_events(self, videos: Sequence[VideoFeatures]) -> list[list[Event]]:
        options = self.config.granularity, self.config.speech.enabled
        return [change_points.find_events(video, *options) for video in videos]

    def frame_times(self, example: Example) -> list[list[float]]:
        describer = self.config.describer
        if not self._sees(example.video):
            return [[] for _ in example.events]
        return [keyframe_times(example, event, describer) for event in example.events]

    def _sees(self, video: VideoFeatures) -> bool:
        """A model that does not listen must have frames, and fails without them."""
        can_see = self.config.describer.max_frames > 0 and video.has_pixels
        return can_see or not self.config.speech.enabled

    def clip_of(self, example: Example, index: int) -> Clip:
        return replace(super().clip_of(example, index), has_frames=self._sees(example.video))

    def speech_of(self, example: Example, event: Event) -> str:
        return speech_around(example.video, example.span_of(event), self.config.speech)

    def candidates(self, clips: Sequence[Clip]) -> Sequence[list[Candidate] | str]:
        describer, pixels = self.config.describer, [c.pixels for c in clips if c.pixels is not None]
        if describer.server.url:
            return self._server.describe(pixels, [clip.speech for clip in clips])

        def inputs_of(rows: list[int]) -> dict[str, Any]:
            some, said = [pixels[row] for row in rows], [clips[row].speech for row in rows]
            return self.language_model.inputs(some, describer.question, self.first_words, said)

        return self.ranked(clips, self.generate([len(each) for each in pixels], inputs_of))

    def generate(
        self, frame_counts: Sequence[int], inputs_of: Callable[[list[int]], dict[str, Any]]
    ) -> list[list[Candidate]]:
        """Decodes the clips with the same number of frames together."""
        from dvcray.models.pretrained.generation import decode

        describer, rows_by_count = self.config.describer, defaultdict(list)
        for row, count in enumerate(frame_counts):
            rows_by_count[count].append(row)
        written = {}
        for rows in rows_by_count.values():
            options = describer.candidates, describer.max_tokens, describer.end_chance
            decoded = decode(self.language_model, inputs_of(rows), *options)
            for row, own in zip(rows, decoded, strict=True):
                written[row] = [Candidate(self._sentence(text), chance) for text, chance in own]
        return [written[row] for row in range(len(frame_counts))]

    def _sentence(self, continuation: str) -> str:
        sentence = sentences.first_sentence(self.first_words + continuation)
        is_kept_short = self.config.describer.end_chance < 1
        return sentences.without_afterthought(sentence) if is_kept_short else sentence

    def ranked(
        self, clips: Sequence[Clip], written: list[list[Candidate]]
    ) -> list[list[Candidate]]:
        if not (checker := self._checker):
            return written
        describer = self.config.describer
        if describer.check:
            written = [*map(checker.rank, clips, written)]
        is_matched = describer.confidence == "match"
        return [*map(checker.rescored, clips, written)] if is_matched else written

    def settle(self, clips: Sequence[Clip], finder: Finder) -> list[Event]:
        if finder != "user":
            clips = surest(clips, self.config.keep if finder == "segmenter" else KeepConfig())
        return sentences.settle(clips, finder == "model" and self.config.granularity != "fine")

    @cached_property
    def language_model(self) -> "LanguageModel":
        return self._load_language_model()

    def _load_language_model(self) -> "LanguageModel":
        from dvcray.models.pretrained.loading import load_language_model

        describer, weights = self.config.describer, self._weights
        is_own_folder = weights == describer.name and Path(weights).is_dir()
        if is_own_folder and describer.revision not in (None, folder_revision(Path(weights))):
            raise InputError(f"{weights}: these are not the weights that the model was made with")
        return load_language_model(weights, describer, self._hardware)

    @cached_property
    def _server(self) -> "ServerDescriber":
        from dvcray.models.pretrained.server import ServerDescriber

        return ServerDescriber(self.config.describer)

    @cached_property
    def _checker(self) -> "Checker | None":
        describer = self.config.describer
        # A bundled backbone has no text tower, and such a model must download nothing.
        is_apart = describer.server.url or self._is_bundled
        if not describer.check and (describer.confidence != "match" or is_apart):
            return None
        from dvcray.models.pretrained.checker import Checker, NoTextTowerError

        try:
            return Checker(self._stream, self._hardware)
        except NoTextTowerError:
            if describer.check:
                raise
        log.info("The backbone has no text tower, so a sentence's confidence is its likelihood")
        return None

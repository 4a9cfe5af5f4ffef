"""The writer's one phase: cross-entropy on each event's sentence, given its frames and speech."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from dvcray.events import Event
from dvcray.features.frame_cache import Encodings
from dvcray.models.composed import ComposedCaptioner
from dvcray.models.describers.interface import Clip
from dvcray.models.describers.sentences import with_full_stop
from dvcray.models.event_selection import select_events
from dvcray.models.interface import Batch, Example, Phase
from dvcray.models.spec import TrainingSetup
from dvcray.models.writer.config import WriterConfig
from dvcray.models.writer.describer import NO_FRAMES, AdaptedDescriber
from dvcray.runtime.groups import in_groups

_PADDING = -100
# Events go through the network with those whose speech is about as long, to save padding.
_CHARACTERS_PER_BUCKET = 170


@dataclass(frozen=True)
class WriterBatch(Batch):
    frames: Tensor
    """(frames of all events, tokens, width)"""
    frame_counts: tuple[int, ...]
    """Each event's, in rising order."""
    speech: tuple[str, ...]
    targets: Tensor
    """(events, tokens) of the sentences alone, padded with -100."""
    num_tokens: int


class WriterPhase(Phase[WriterBatch]):
    def __init__(
        self, model: ComposedCaptioner, config: WriterConfig, setup: TrainingSetup
    ) -> None:
        super().__init__(config.kind, setup.num_epochs, setup.optimizer, {"caption": 1.0})
        self.model, self._config, self._setup = model, config, setup
        self._describer = cast(AdaptedDescriber, model.describer)

    def prepare(self, examples: Iterable[Example]) -> None:
        """Copies the tokenizer now, ahead of the thread that makes batches."""
        self._tokens("")

    def with_a_stream_dropped(self, example: Example, random: np.random.Generator) -> Example:
        """Takes away an event's frames or its speech, if it has both."""
        video, config = example.video, self._config
        has_frames = video.has_pixels and config.describer.max_frames
        if not (config.speech.enabled and has_frames and len(video.streams) > 1):
            return example
        if random.random() < 0.5:
            return replace(example, video=replace(video, source=""))
        return replace(example, video=video.without([*video.streams][-1]))

    def collate(
        self, examples: Sequence[Example], randoms: Sequence[np.random.Generator]
    ) -> WriterBatch:
        events = [
            (frames, self._speech(example, event, random), self._tokens(event.sentence))
            for example, random in zip(examples, randoms, strict=True)
            for event, frames in zip(example.events, self._encodings(example), strict=True)
        ]
        if not events:
            return WriterBatch(torch.empty(0), (), (), torch.empty(0), 0)
        events.sort(key=lambda each: (len(each[0]), len(each[1])))
        frames, speech, tokens = zip(*events, strict=True)
        return WriterBatch(
            torch.from_numpy(np.concatenate([each for each in frames if len(each)] or [NO_FRAMES])),
            tuple(map(len, frames)),
            speech,
            pad_sequence(list(tokens), batch_first=True, padding_value=_PADDING),
            sum(map(len, tokens)),
        )

    def dummy_batch(self, batch: WriterBatch) -> WriterBatch:
        return self.collate((), ())

    def count_targets(self, batch: WriterBatch) -> dict[str, float]:
        return {"caption": float(batch.num_tokens)}

    def forward(self, batch: WriterBatch) -> dict[str, Tensor]:
        # DDP needs a gradient for every adapter, even from a batch with no events.
        loss = 0 * torch.stack([each.sum() for each in self.model.parameters()]).sum()
        frames, targets = batch.frames, batch.targets
        events = zip(batch.frame_counts, batch.speech, strict=True)
        for (num_frames, _), same in groupby(
            events, lambda e: (e[0], len(e[1]) // _CHARACTERS_PER_BUCKET)
        ):
            count = len(speech := [said for _, said in same])
            own, frames = frames[: count * num_frames], frames[count * num_frames :]
            tokens, targets = targets[:count], targets[count:]
            tokens = tokens[:, : int((tokens != _PADDING).sum(1).max())]
            prompts = self._describer.prompts(own.unflatten(0, (count, num_frames)), speech)
            logits = self._describer.language_model.answer_logits(prompts, tokens.clamp(min=0))
            loss = loss + functional.cross_entropy(
                logits.flatten(0, 1).float(), tokens.flatten(), reduction="sum"
            )
        return {"caption": loss}

    def validate(self, examples: Sequence[Example]) -> list[list[Event]]:
        describer, found = self._describer, self._setup.found_events
        rows = (
            (example.video.id, clip, frames)
            for example in (Example(each.video, found[each.video.id]) for each in examples)
            for clip, frames in zip(
                self.model.clips_of(example), self._encodings(example), strict=True
            )
        )
        by_video: dict[str, list[Clip]] = {example.video.id: [] for example in examples}
        size = describer.batch_size(describer.language_model.hardware.device.type)
        for group in in_groups(rows, size):
            ids, clips, encodings = zip(*group, strict=True)
            written = describer.from_encodings(clips, encodings)
            for key, clip, own in zip(ids, clips, written, strict=True):
                by_video[key].append(replace(clip, candidates=tuple(own)))
        return [select_events(clips, self.model.segmenter) for clips in by_video.values()]

    def _encodings(self, example: Example) -> list[Encodings]:
        times = self.model.frame_times(example)
        if (cache := self._setup.frame_cache) is None or not any(times):
            return [NO_FRAMES] * len(times)
        return cache.read(example.video, times)

    def _speech(self, example: Example, event: Event, random: np.random.Generator) -> str:
        """Moves the span's ends at random, since a segmenter's will not be the true ones."""
        start, end = example.span_of(event)
        noise = random.normal(size=2) * self._config.span_noise * (end - start)
        first, last = sorted(noise + np.array([start, end]))
        return self.model.speech_of(example, Event(first, last, ""))

    @cached_property
    def _tokenizer(self) -> Any:
        """A copy, since its options are state, and batches are made beside the step."""
        return copy.deepcopy(self._describer.language_model.tokenizer)

    def _tokens(self, sentence: str) -> Tensor:
        text = self._describer.language_model.joiner + with_full_stop(" ".join(sentence.split()))
        ids = self._tokenizer(text, add_special_tokens=False, split_special_tokens=True).input_ids
        return torch.tensor(ids[: self._config.max_training_tokens])

"""Transcribes windows of sound with Whisper, where a voice is heard."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
import transformers

from dvcray.errors import InputError
from dvcray.events import Event
from dvcray.runtime.hardware import Hardware
from dvcray.runtime.hub import PretrainedNetwork, quiet
from dvcray.speech.sentences import sentences_of
from dvcray.speech.voice import VoiceDetector
from dvcray.video.audio import RATE, SoundWindow

Spans = npt.NDArray[np.float64]

_LEAD_SECONDS = 0.3
_LEAST_VOICE_SECONDS = 0.2
# The first note of a tune can pass for a voice, but not for this long.
_LEAST_WORD_SECONDS = 0.4
_MAX_TOKENS = 224
# Whisper's own sign that it has fallen into a loop.
_MAX_COMPRESSION = 2.4


class Transcriber:
    def __init__(self, name: str, hardware: Hardware) -> None:
        """`name` is a Whisper model's hub name or folder."""
        self._hardware = hardware.for_pretrained
        whisper = PretrainedNetwork(name, role="a speech recogniser")
        if (model_type := whisper.config().model_type) != "whisper":
            raise InputError(f"{name}: this is a {model_type} model, and not Whisper")
        kind = transformers.WhisperForConditionalGeneration
        self._network = whisper.whole_model(kind, dtype=self._hardware.dtype)
        self._processor = whisper.processor(transformers.WhisperProcessor)
        self._network.to(self._hardware.device).eval()
        self._detector = VoiceDetector()

    def transcribe(self, windows: Sequence[SoundWindow]) -> list[list[Event]]:
        """Gives each window's sentences, on the video's clock."""
        windows = [*map(self._detector.mixed, windows)]
        found: list[list[Event]] = [[] for _ in windows]
        voiced = {
            row: self._detector.voiced_spans(each.samples) for row, each in enumerate(windows)
        }
        voiced = {
            row: spans
            for row, spans in voiced.items()
            if np.diff(spans).sum() >= _LEAST_WORD_SECONDS
        }
        # Whisper times its first words at zero, and invents more after the last.
        cuts = {
            row: (max(spans[0, 0] - _LEAD_SECONDS, 0), spans[-1, 1] + _LEAD_SECONDS)
            for row, spans in voiced.items()
        }
        sounds = [
            windows[row].samples[int(a * RATE) : int(b * RATE)] for row, (a, b) in cuts.items()
        ]
        for row, segments in zip(cuts, self._segments(sounds) if sounds else (), strict=True):
            spans, origin = voiced[row] - cuts[row][0], windows[row].start_seconds + cuts[row][0]
            cues = [cue for cue in segments if _voice_in(spans, cue).sum() >= _LEAST_VOICE_SECONDS]
            found[row] = [
                replace(
                    each,
                    start_seconds=origin + each.start_seconds,
                    end_seconds=origin + each.end_seconds,
                )
                for each in sentences_of(cues, partial(_time_in_voice, spans))
            ]
        return found

    @torch.inference_mode()
    def _segments(self, sounds: list[Any]) -> list[list[Event]]:
        inputs = self._processor.feature_extractor(
            sounds, sampling_rate=RATE, return_attention_mask=True, return_tensors="pt"
        ).to(self._hardware.device, self._hardware.dtype)
        is_multilingual = getattr(self._network.generation_config, "is_multilingual", False)
        with quiet():
            output = self._network.generate(
                **inputs,
                **{"task": "transcribe"} if is_multilingual else {},
                return_timestamps=True,
                return_segments=True,
                max_new_tokens=_MAX_TOKENS,
            )
        return [list(self._cues(segments)) for segments in output["segments"]]

    def _cues(self, segments: list[dict[str, Any]]) -> Iterator[Event]:
        for segment in segments:
            text = self._processor.tokenizer.decode(
                segment["tokens"], skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
            if len(content := text.encode()) <= _MAX_COMPRESSION * len(zlib.compress(content)):
                yield Event(float(segment["start"]), float(segment["end"]), text.strip())


def _voice_in(voiced: Spans, cue: Event) -> Spans:
    """(spans,) the seconds of each voiced span that lie in a cue."""
    seconds: Spans = np.diff(voiced.clip(cue.start_seconds, cue.end_seconds))[:, 0]
    return seconds


def _time_in_voice(voiced: Spans, cue: Event, share: float) -> float:
    """Spreads a cue's text over its voiced time, since Whisper's times run on through pauses."""
    edges = voiced.clip(cue.start_seconds, cue.end_seconds)
    lengths = _voice_in(voiced, cue)
    edges, lengths = edges[lengths > 0], lengths[lengths > 0]
    spoken = np.stack([lengths.cumsum() - lengths, lengths.cumsum()], axis=1)
    return float(np.interp(share * lengths.sum(), spoken.ravel(), edges.ravel()))

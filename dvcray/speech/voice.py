"""Finds where somebody speaks, with Silero's voice activity detector."""

import warnings

import numpy as np
import numpy.typing as npt
import torch

from dvcray.video.audio import RATE, Samples

_LEAST_PEAK = 0.02


class VoiceDetector:
    def __init__(self) -> None:
        # Importing it leaves torch with one thread.
        num_threads = torch.get_num_threads()
        import silero_vad

        torch.set_num_threads(num_threads)
        with warnings.catch_warnings(action="ignore"):
            self._model = silero_vad.load_silero_vad()
        self._find = silero_vad.get_speech_timestamps

    def voiced_spans(self, samples: Samples) -> npt.NDArray[np.float64]:
        """(spans, 2) starts and ends in seconds. A quiet recording is turned up first."""
        level = samples * (0.9 / max(float(np.abs(samples).max()), _LEAST_PEAK))
        spans = self._find(torch.from_numpy(level), self._model, sampling_rate=RATE)
        seconds = [(span["start"] / RATE, span["end"] / RATE) for span in spans]
        return np.array(seconds).reshape(-1, 2)

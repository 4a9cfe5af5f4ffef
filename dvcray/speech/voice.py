"""Finds where somebody speaks, with Silero's voice activity detector."""

import warnings

import numpy as np
import numpy.typing as npt
import torch

from dvcray.video.audio import RATE, Samples, SoundWindow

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

    def mixed(self, window: SoundWindow) -> SoundWindow:
        """Gives one track: the first that has much of the voice, with what only the others hear.

        A plain sum would bury a microphone under music, and echo a voice that two tracks have.
        """
        if not window.other_tracks:
            return window
        tracks = np.stack([window.samples, *window.other_tracks])
        voiced = [(self.voiced_spans(track) * RATE).astype(int) for track in tracks]
        lengths = np.array([np.diff(spans).sum() for spans in voiced])
        lead = int(np.argmax(lengths >= lengths.max() / 2))
        samples, is_taken = tracks[lead].copy(), np.zeros(tracks.shape[1], bool)
        for row in dict.fromkeys([lead, *range(len(tracks))]):
            for first, after in voiced[row]:
                if row != lead and is_taken[first:after].mean() < 0.5:
                    samples[first:after] *= is_taken[first:after]
                    samples[first:after] += tracks[row, first:after]
                is_taken[first:after] = True
        return SoundWindow(window.start_seconds, samples)

"""Reads the times that the video_features program saves beside a video's features."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from dvcray.features.arrays import ArrayReader, StoredArray
from dvcray.features.result import UnusableFile


@dataclass(frozen=True)
class Timestamps:
    times_seconds: npt.NDArray[np.float64]
    """(rows,)"""
    fps: float | None
    """Rows a second. None if a lone row does not tell."""
    duration_seconds: float | None


def read_timestamps(
    array: StoredArray, frame_rate: StoredArray | None, reader: ArrayReader
) -> Timestamps:
    """A row's time is the start of its frame, or the end of its stack of frames."""
    times = reader.load_numbers(array) / 1000
    # OpenCV gives the time 0 to the last frames, which its decoder had held back.
    num_timed = len(np.trim_zeros(times, "b"))
    if 1 < num_timed < len(times):
        last, gap = times[num_timed - 1], np.median(np.diff(times[:num_timed]))
        times[num_timed:] = last + gap * np.arange(1, len(times) - num_timed + 1)
    if not np.isfinite(times).all() or times[0] < 0 or (np.diff(times) < 0).any():
        raise UnusableFile(str(array), "its times must start at 0 or later, and rise")
    if len(times) > 1:
        step = float(times[-1] - times[0]) / (len(times) - 1)
        if not step:
            raise UnusableFile(str(array), "its times are all the same")
    elif times[0]:
        return Timestamps(times, None, float(times[0]))
    elif frame_rate:
        step = 1 / read_frame_rate(frame_rate, reader)
    else:
        return Timestamps(times, None, None)
    are_starts = times[0] < step / 2
    return Timestamps(times, 1 / step, round(float(times[-1] + step * are_starts), 6))


def read_frame_rate(array: StoredArray, reader: ArrayReader) -> float:
    rate = reader.load_numbers(array)
    if len(rate) > 1 or not 0 < rate[0] < np.inf:
        raise UnusableFile(str(array), "a frame rate is one number above 0")
    return float(rate[0])

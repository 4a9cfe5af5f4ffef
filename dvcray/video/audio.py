"""Decodes a file's sound on a player's clock, in windows that Whisper can take whole."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

import av
import numpy as np
import numpy.typing as npt

from dvcray.video.clock import may_jump
from dvcray.video.timeline import (
    BadVideo,
    open_container,
    picture_stream,
    read_timeline,
    require_short_enough,
)

RATE = 16_000
WINDOW_SECONDS = 30
Samples = npt.NDArray[np.float32]

_EARLIEST_CUT_SECONDS = 20
_PAUSE_SAMPLES = RATE // 2
_MAX_DRIFT_SECONDS = 0.2
# FFmpeg's own: in a stream whose clock may jump, a longer gap is a jump.
_MAX_GAP_SECONDS = 10.0
_SILENCE = 3e-4


@dataclass(frozen=True)
class SoundWindow:
    start_seconds: float
    samples: Samples
    """Mono, at `RATE`."""


def sound_of(path: str, heartbeat: Callable[[], None]) -> Iterator[SoundWindow | float]:
    """Yields the windows that are not silent, and last the duration of the video."""
    with open_container(path) as container:
        has_picture = picture_stream(container) is not None
        duration = read_timeline(path, heartbeat).duration_seconds if has_picture else None
        end = 0.0
        for window in _windows(_samples(container)):
            heartbeat()
            require_short_enough(end := window.start_seconds + len(window.samples) / RATE)
            if np.abs(window.samples).max() > _SILENCE:
                yield window
    if not (duration := duration or end):
        raise BadVideo("it has neither video nor sound")
    yield duration


def _samples(container: av.container.InputContainer) -> Iterator[Samples]:
    """Fills a late start and any gap with silence, so that a sample's place is its time."""
    stream = container.streams.best("audio")
    if not isinstance(stream, av.AudioStream):
        return
    if stream.codec_context is None:
        raise BadVideo("there is no decoder for its audio codec")
    origin, seconds = (container.start_time or 0) / av.time_base, 0.0
    resampler = shape = None
    for frame in container.decode(stream):
        gap = 0.0 if frame.time is None else frame.time - origin - seconds
        is_jump = seconds and may_jump(container) and gap > _MAX_GAP_SECONDS
        if is_jump or gap < -_MAX_DRIFT_SECONDS:
            origin += gap
        elif gap > _MAX_DRIFT_SECONDS:
            require_short_enough(seconds := seconds + gap)
            whole, rest = divmod(round(gap * RATE), RATE)
            yield from (np.zeros(count, np.float32) for count in chain([RATE] * whole, [rest]))
        seconds += frame.samples / frame.sample_rate
        # Broadcasts go from stereo to surround and back, and a resampler takes one shape.
        own = frame.format.name, frame.layout.name, frame.sample_rate
        if resampler is None or own != shape:
            resampler, shape = av.AudioResampler("flt", frame.layout, RATE), own
        frame.pts = None
        for each in resampler.resample(frame):
            yield each.to_ndarray().reshape(each.samples, -1).mean(1, dtype=np.float32)


def _windows(runs: Iterator[Samples]) -> Iterator[SoundWindow]:
    """Cuts at the quietest moment of a window's last third, which seldom is within a word."""
    held: list[Samples] = []
    first, count, most = 0, 0, WINDOW_SECONDS * RATE
    for run in runs:
        held.append(run)
        count += len(run)
        while count > most:
            samples, earliest = np.concatenate(held), _EARLIEST_CUT_SECONDS * RATE
            energy = np.square(samples[earliest:most], dtype=np.float64).cumsum()
            quietest = int((energy[_PAUSE_SAMPLES:] - energy[:-_PAUSE_SAMPLES]).argmin())
            cut = earliest + quietest + _PAUSE_SAMPLES // 2
            yield SoundWindow(first / RATE, samples[:cut])
            held, first, count = [samples[cut:]], first + cut, count - cut
    if count:
        yield SoundWindow(first / RATE, np.concatenate(held))

"""Loads a video's arrays, and gives its rows their times and the video its duration."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np
import numpy.typing as npt

from dvcray.features.arrays import ArrayReader, StoredArray
from dvcray.features.layouts import StreamLayout, VideoArrays
from dvcray.features.record import Stream, VideoFeatures
from dvcray.features.result import UnusableFile
from dvcray.features.spec import FeatureSpec, StreamSpec

log = logging.getLogger(__name__)

T = TypeVar("T")

_SAMPLE_SIZE = 9
_RATE_TOLERANCE = 0.01


@dataclass(frozen=True)
class Timestamps:
    """The times that the video_features program saves beside a video's features."""

    times_seconds: npt.NDArray[np.float64]
    """(rows,)"""
    fps: float | None
    """Rows a second. None if a lone row does not tell."""
    duration_seconds: float | None


def spec_of(
    layout: Sequence[StreamLayout],
    videos: Collection[VideoArrays],
    backbone: str | None,
    reader: ArrayReader,
) -> FeatureSpec:
    """A stream's width is the commonest of the first few, so one odd file fails alone."""
    streams = []
    for stream in layout:
        having = [video for video in videos if stream.name in video.features]
        widths = Counter(_sample(partial(_width, stream, reader), having))
        # With no readable array, every video is about to fail for its own reason.
        width = max(widths, key=widths.__getitem__, default=1)
        fps = stream.fps
        if rates := _sample(partial(_saved_rate, stream, reader), having):
            # Videos that were sampled at their own frame rates have no rate in common.
            is_shared = math.isclose(min(rates), max(rates), rel_tol=_RATE_TOLERANCE)
            fps = round(float(np.median(rates)), 6) if is_shared else None
            if stream.fps and not math.isclose(stream.fps, rates[0], rel_tol=_RATE_TOLERANCE):
                log.warning(
                    f"The times saved beside the {stream.name} arrays give {rates[0]:.4g} rows a "
                    f"second, and are used in place of --fps {stream.fps:g}"
                )
        streams.append(StreamSpec(stream.name, width, fps, backbone))
    return FeatureSpec(tuple(streams))


def load_video(
    video_id: str,
    arrays: VideoArrays,
    duration_seconds: float | None,
    layout: Sequence[StreamLayout],
    spec: FeatureSpec,
    reader: ArrayReader,
) -> VideoFeatures:
    """Loads a video's arrays. An unknown duration comes from saved times, or from a rate."""
    source = str(arrays.features.get(spec.names[0]) or next(iter(arrays.features.values())))
    if missing := [name for name in spec.names if name not in arrays.features]:
        raise UnusableFile(source, f"the other videos have {', '.join(missing)} features too")
    rows, saved, by_times, by_rate = {}, {}, [], []
    for stream, stream_spec in zip(layout, spec.streams, strict=True):
        array = arrays.features[stream.name]
        rows[stream.name] = reader.load(array)
        num_rows, width = rows[stream.name].shape
        if width != stream_spec.width:
            raise UnusableFile(
                str(array), f"it is {width} wide, and the others are {stream_spec.width}"
            )
        if timestamps := _timestamps(stream, reader, arrays):
            saved[stream.name] = timestamps.times_seconds
            if (num_times := len(timestamps.times_seconds)) != num_rows:
                counts = f"it holds {num_times:,} times, and {array} has {num_rows:,} rows"
                raise UnusableFile(str(arrays.timestamps[stream.name]), counts)
            by_times.append(timestamps.duration_seconds)
        own_fps = timestamps.fps if timestamps else _saved_rate(stream, reader, arrays)
        if fps := own_fps or stream.fps or stream_spec.fps:
            by_rate.append(num_rows / fps)

    duration = duration_seconds or max(filter(None, by_times), default=next(iter(by_rate), None))
    if duration is None:
        raise UnusableFile(source, "its duration is not in the annotations; give --fps")
    streams = {}
    for name, features in rows.items():
        # Models take the rows to span the whole video, so times that were not saved do.
        even = (np.arange(len(features)) + 0.5) * (duration / len(features))
        streams[name] = Stream(features, saved.get(name, even).astype(np.float32))
    return VideoFeatures(video_id, duration, source, streams)


def _sample(measure: Callable[[VideoArrays], T | None], videos: Sequence[VideoArrays]) -> list[T]:
    """The measures of the first few videos that have one."""

    def measures() -> Iterator[T]:
        for video in videos:
            with suppress(UnusableFile):
                if (value := measure(video)) is not None:
                    yield value

    return list(islice(measures(), _SAMPLE_SIZE))


def _width(stream: StreamLayout, reader: ArrayReader, video: VideoArrays) -> int:
    return int(reader.load(video.features[stream.name]).shape[1])


def _timestamps(stream: StreamLayout, reader: ArrayReader, video: VideoArrays) -> Timestamps | None:
    """A row's time is the start of its frame, or the end of its stack of frames."""
    if not (array := video.timestamps.get(stream.name)):
        return None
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
    elif frame_rate := video.frame_rates.get(stream.name):
        step = 1 / _frame_rate(frame_rate, reader)
    else:
        return Timestamps(times, None, None)
    are_starts = times[0] < step / 2
    return Timestamps(times, 1 / step, round(float(times[-1] + step * are_starts), 6))


def _frame_rate(array: StoredArray, reader: ArrayReader) -> float:
    rate = reader.load_numbers(array)
    if len(rate) > 1 or not 0 < rate[0] < np.inf:
        raise UnusableFile(str(array), "a frame rate is one number above 0")
    return float(rate[0])


def _saved_rate(stream: StreamLayout, reader: ArrayReader, video: VideoArrays) -> float | None:
    if timestamps := _timestamps(stream, reader, video):
        return timestamps.fps
    array = video.frame_rates.get(stream.name)
    return _frame_rate(array, reader) if array and stream.has_row_per_frame else None

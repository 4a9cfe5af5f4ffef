"""The decoding tasks of `extract`. Their workers import this, so it stays free of torch."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa

from dvcray.distributed.packing import packed
from dvcray.features.result import Failure, UnusableFile
from dvcray.storage.location import Location
from dvcray.video.audio import SoundWindow
from dvcray.video.decoder import Decoder
from dvcray.video.sampling import Framing, Part

_FRAMES_PER_YIELD = 16

# One for each Ray worker, kept from task to task.
_decoder = cache(Decoder)


def decode_videos(
    videos: pa.Table, fps: float, framing: Framing, deadline_seconds: float, keyframes: bool = False
) -> Iterator[pa.Table]:
    """Gives a row for each frame of the videos or parts, and one with a `reason` for a failure."""
    picture = pa.binary(math.prod(framing.shape))
    schema = pa.schema(
        {
            "id": pa.string(),
            "duration": pa.float64(),
            "index": pa.int64(),
            "time": pa.float64(),
            "reason": pa.string(),
            "pixels": picture,
        }
    )
    for video in videos.to_pylist():
        try:
            file = Location(video["uri"])
            for frames in _decoder().frames(
                file,
                fps,
                framing,
                max(1, _FRAMES_PER_YIELD // framing.num_frames),
                deadline_seconds,
                keyframes,
                Part(*video.get("part", ())),
            ):
                count = len(frames.pixels)
                columns = [
                    [video["id"]] * count,
                    [frames.duration_seconds] * count,
                    frames.first + np.arange(count),
                    frames.times_seconds,
                    [None] * count,
                    pa.Array.from_buffers(picture, count, [None, pa.py_buffer(frames.pixels)]),
                ]
                yield pa.table(columns, schema=schema)
        except UnusableFile as error:
            failure = {"id": video["id"], "reason": error.failure.reason}
            yield pa.Table.from_pylist([failure], schema)


@dataclass(frozen=True)
class SoundEnd:
    """Follows a video's windows, and says how many there were."""

    num_windows: int
    duration_seconds: float


def decode_sound(videos: pa.Table, deadline_seconds: float) -> Iterator[pa.Table]:
    """A packed (id, window) for each window of sound, and then (id, its end or its failure)."""
    for video in videos.to_pylist():
        item: SoundWindow | SoundEnd | Failure
        try:
            for count, each in enumerate(
                _decoder().sound(Location(video["uri"]), deadline_seconds)
            ):
                item = each if isinstance(each, SoundWindow) else SoundEnd(count, each)
                yield packed([(video["id"], item)])
        except UnusableFile as error:
            yield packed([(video["id"], error.failure)])

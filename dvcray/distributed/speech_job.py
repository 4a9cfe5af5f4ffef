"""The Ray Data pipeline of `extract --speech`: decoding tasks, and a pool of Whispers.

Windows of sound travel as rows of their own, so a long video spreads over the pool.
"""

from collections.abc import Generator, Iterable, Iterator, Mapping
from functools import cached_property, partial

import pyarrow as pa

from dvcray.distributed.decode_tasks import SoundEnd, decode_sound
from dvcray.distributed.extract_job import dataset_of
from dvcray.distributed.packing import packed, unpacked
from dvcray.distributed.planning import WorkerPlan
from dvcray.distributed.pools import bounded_pixels, in_a_pool, in_decoding_tasks
from dvcray.features.record import VideoFeatures
from dvcray.features.result import Failure
from dvcray.features.spec import StreamSpec
from dvcray.features.stream import Stream
from dvcray.runtime.hardware import Hardware, claim_cores
from dvcray.speech.listener import Listener, heard_video
from dvcray.speech.transcriber import WINDOWS_PER_BATCH
from dvcray.storage.location import Location
from dvcray.video.audio import RATE, WINDOW_SECONDS, SoundWindow

Heard = tuple[float, Stream]
"""A window's start, and its sentences."""


def transcribed_videos(
    files: Mapping[str, Location],
    stream: StreamSpec,
    plan: WorkerPlan,
    precision: str,
    deadline_seconds: float,
) -> Generator[VideoFeatures | Failure]:
    """Yields each file's speech or its failure, as it finishes."""
    size = WINDOWS_PER_BATCH[plan.device]
    with bounded_pixels(plan, size * 4 * RATE * WINDOW_SECONDS):
        decode = partial(decode_sound, deadline_seconds=deadline_seconds)
        windows = in_decoding_tasks(dataset_of(files), decode, plan)
        heard = in_a_pool(windows, _Listener, (stream, plan, precision), plan, size)
    blocks = heard.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)
    yield from assemble_speech((item for rows in blocks for item in unpacked(rows)), files, stream)


class _Listener:
    def __init__(self, stream: StreamSpec, plan: WorkerPlan, precision: str) -> None:
        claim_cores(plan.num_threads)
        self._stream, self._choices = stream, (plan.device, precision)

    @cached_property
    def _listener(self) -> Listener:
        """Loads in a task, whose error reaches the user whole, unlike a constructor's."""
        return Listener(self._stream, Hardware.choose(*self._choices))

    def __call__(self, rows: pa.Table) -> pa.Table:
        items = unpacked(rows)
        windows = [item for _, item in items if isinstance(item, SoundWindow)]
        heard = iter(self._listener.hear(windows) if windows else ())
        return packed(
            (key, (item.start_seconds, next(heard)) if isinstance(item, SoundWindow) else item)
            for key, item in items
        )


def assemble_speech(
    items: Iterable[tuple[str, Heard | SoundEnd | Failure]],
    files: Mapping[str, Location],
    stream: StreamSpec,
) -> Iterator[VideoFeatures | Failure]:
    """Items may come twice and in any order."""
    waiting: dict[str, dict[float, Stream]] = {key: {} for key in files}
    ends: dict[str, SoundEnd] = {}
    for key, item in items:
        if key not in waiting:
            continue
        if isinstance(item, Failure):
            del waiting[key]
            yield item
            continue
        if isinstance(item, SoundEnd):
            ends[key] = item
        else:
            waiting[key][item[0]] = item[1]
        if key in ends and len(waiting[key]) == ends[key].num_windows:
            parts, duration = waiting.pop(key), ends.pop(key).duration_seconds
            yield heard_video(
                key, str(files[key]), duration, stream, [parts[start] for start in sorted(parts)]
            )
    for key in sorted(waiting):
        yield Failure(str(files[key]), "some sound was lost with a worker; run again")

"""The Ray Data pipeline of `extract`: decoding tasks, a pool of backbones, and reassembly.

Frames travel as rows of their own. So a batch spans videos, a long video spreads over all the
backbones, and no process holds more than a few blocks of pixels.
"""

import logging
import math
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import ray.data

from dvcray.distributed.capacity import cluster_capacity
from dvcray.distributed.decode_tasks import decode_videos
from dvcray.distributed.planning import WorkerPlan, explain_a_blind_plan, plan_workers
from dvcray.distributed.pools import bounded_pixels, in_a_pool, in_decoding_tasks, num_decoders
from dvcray.distributed.waiting import wait_for_a_pool
from dvcray.features.record import VideoFeatures
from dvcray.features.result import Failure, UnusableFile
from dvcray.features.spec import StreamSpec
from dvcray.runtime.hardware import Hardware, claim_cores
from dvcray.storage.location import Location
from dvcray.video.backbone import Backbone, samples_per_batch
from dvcray.video.sampling import Framing, sample_times, sampled_video

log = logging.getLogger(__name__)

_MAX_DECODING_TASKS = 4096
_MIN_PART_BYTES = 16 * 2**20
_MAX_PARTS = 32
# Small on a CPU, where one worker's last block would keep the others idle for long.
_FRAMES_PER_BLOCK = {"cpu": 16, "cuda": 256}


def plan_backbones(device: str, num_workers: int | None, gpus_per_worker: float) -> WorkerPlan:
    """Plans the pool of backbones, and waits for its first node."""
    capacity = cluster_capacity()
    plan = plan_workers(capacity, device, num_workers, gpus_per_worker)
    # A lone CPU worker is split up, since its threads all wait whenever a decoder stalls one.
    if num_workers is None and plan.device == "cpu" and plan.num_workers == 1:
        count = max(n for n in (1, 2, 3, 4) if max(1, int(capacity.cores)) % n == 0)
        plan = plan_workers(capacity, "cpu", count)
    explain_a_blind_plan(capacity, device, plan)
    wait_for_a_pool(plan)
    return plan


def dataset_of(
    files: Mapping[str, Location], num_parts: Mapping[str, int] | None = None
) -> ray.data.Dataset:
    """Makes a row of each file, or of each part of it."""
    rows = [
        {"id": key, "uri": file.uri, "part": [number, total]}
        for key, file in files.items()
        for total in [(num_parts or {}).get(key, 1)]
        for number in range(total)
    ]
    return ray.data.from_items(rows, override_num_blocks=min(len(rows), _MAX_DECODING_TASKS))


def parts_of(files: Mapping[str, Location], num_decoders: int) -> dict[str, int]:
    """Divides each file that is more than one decoder's share of the work.

    Every part reads the whole file, so a remote one stays whole.
    """
    if len(files) > _MAX_DECODING_TASKS:
        return {}
    sizes = {}
    for key, file in files.items():
        with suppress(OSError):  # Its decoder says what is wrong.
            sizes[key] = Path(file.path).stat().st_size if file.is_local else 0
    share = max(sum(sizes.values()) / num_decoders, _MIN_PART_BYTES)
    return {key: min(max(1, round(size / share)), _MAX_PARTS) for key, size in sizes.items()}


def extracted_videos(
    files: Mapping[str, Location],
    stream: StreamSpec,
    framing: Framing,
    plan: WorkerPlan,
    precision: str,
    deadline_seconds: float,
    bundled: Path | None = None,
) -> Generator[VideoFeatures | Failure]:
    """Yields each file's features or its failure, as it finishes."""
    assert stream.fps
    block_bytes = max(1, _FRAMES_PER_BLOCK[plan.device] // framing.num_frames) * math.prod(
        framing.shape
    )
    with bounded_pixels(plan, block_bytes):
        videos = dataset_of(files, parts_of(files, num_decoders(plan)))
        decode = partial(
            decode_videos,
            fps=stream.fps,
            framing=framing,
            deadline_seconds=deadline_seconds,
            keyframes=stream.keyframes,
        )
        frames, weights = in_decoding_tasks(videos, decode, plan), str(bundled or stream.backbone)
        arguments = weights, stream, plan, precision
        vectors = in_a_pool(
            frames, _Embedder, arguments, plan, samples_per_batch(framing, plan.device)
        )
    blocks = vectors.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)
    yield from assemble_videos(_announcing_hardware(blocks, plan), files, stream)


class _Embedder:
    def __init__(self, weights: str, stream: StreamSpec, plan: WorkerPlan, precision: str) -> None:
        claim_cores(plan.num_threads)
        self._weights, self._stream, self._choices = weights, stream, (plan.device, precision)

    @cached_property
    def _hardware(self) -> Hardware:
        return Hardware.choose(*self._choices)

    @cached_property
    def _backbone(self) -> Backbone:
        """Loads in a task, whose error reaches the user whole, unlike a constructor's."""
        stream = self._stream
        return Backbone(self._weights, self._hardware, stream.revision, stream.image_size)

    def __call__(self, rows: pa.Table) -> pa.Table:
        """The rows with `features` in place of `pixels`. A failure's row has zeros."""
        framing, width = self._backbone.framing, self._backbone.width
        features = np.zeros((len(rows), width), np.float16)
        pictures = [picture.as_buffer() for picture in rows["pixels"].drop_null()]
        if pictures:
            pixels = np.stack([np.frombuffer(picture, np.uint8) for picture in pictures])
            shaped = pixels.reshape(-1, *framing.shape)
            features[rows["pixels"].is_valid().to_numpy()] = self._backbone.embed(shaped)
        return (
            rows.drop_columns("pixels")
            .append_column("features", pa.FixedSizeListArray.from_arrays(features.ravel(), width))
            .append_column("hardware", pa.repeat(str(self._hardware.for_pretrained), len(rows)))
        )


def _announcing_hardware(blocks: Iterable[pa.Table], plan: WorkerPlan) -> Iterator[pa.Table]:
    """Logs each new device and precision, which workers choose from their own hardware."""
    announced = set()
    for block in filter(len, blocks):
        if (hardware := block["hardware"][0].as_py()) not in announced:
            announced.add(hardware)
            log.info(f"Device: {hardware}; {plan}")
        yield block


class _Unfinished:
    def __init__(self, duration_seconds: float, stream: StreamSpec) -> None:
        assert stream.fps
        count = len(sample_times(duration_seconds, stream.fps))
        self.features = np.empty((count, stream.width), np.float16)
        self.times, self.missing = np.empty(count), set(range(count))


def assemble_videos(
    blocks: Iterable[pa.Table], files: Mapping[str, Location], stream: StreamSpec
) -> Iterator[VideoFeatures | Failure]:
    """Rows come in any order, and a video's failure may come before or after some frames."""
    waiting, unfinished = set(files), dict[str, _Unfinished]()
    for block in blocks:
        vectors = block["features"].combine_chunks().flatten().to_numpy().reshape(len(block), -1)
        for vector, row in zip(vectors, block.drop_columns("features").to_pylist(), strict=True):
            video_id, index = row["id"], row["index"]
            if video_id not in waiting:
                continue
            source = str(files[video_id])
            if row["reason"] is not None:
                waiting.remove(video_id)
                unfinished.pop(video_id, None)
                yield Failure(source, row["reason"])
                continue
            if video_id not in unfinished:
                unfinished[video_id] = _Unfinished(row["duration"], stream)
            own = unfinished[video_id]
            own.features[index], own.times[index] = vector, row["time"]
            own.missing.discard(index)
            if not own.missing:
                waiting.remove(video_id)
                del unfinished[video_id]
                try:
                    yield sampled_video(
                        video_id, source, row["duration"], stream.name, own.features, own.times
                    )
                except UnusableFile as error:
                    yield error.failure
    # A task that Ray retried may have cut its blocks elsewhere the second time.
    for video_id in sorted(waiting):
        yield Failure(str(files[video_id]), "some frames were lost with a worker; run again")

"""Feeds training workers from a feature table, which Ray tasks read a block at a time."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any

import ray

from dvcray.distributed.session import user_errors_unwrapped
from dvcray.features.record import VideoFeatures
from dvcray.features.rows import videos_in
from dvcray.features.table import FeatureTable
from dvcray.runtime.groups import in_groups
from dvcray.training.batches import ReadVideos
from dvcray.training.splits import Splits

log = logging.getLogger(__name__)

_BLOCK_BYTES = 32 * 2**20
_BLOCK_VIDEOS = 256
_BLOCKS_AHEAD = 8

# Reading is mostly waiting, and a small claim fits beside the workers that hold the CPUs. A lambda
# is sent by value, so the tasks import neither this module nor torch.
_read_rows: Any = ray.remote(num_cpus=0.5, scheduling_strategy="SPREAD")(
    lambda table, ids: table.read_arrow(ids)
)


def _blocks(table: FeatureTable, ids: Sequence[str]) -> Iterator[Any]:
    """Starts reading each block as it is asked for, and yields a reference to its rows."""
    fitting = _BLOCK_BYTES * len(ids) // max(table.num_bytes(ids), 1)
    for group in in_groups(ids, max(1, min(_BLOCK_VIDEOS, fitting))):
        yield _read_rows.remote(table.subset(group), group)


def streamed_videos(table: FeatureTable, ids: Sequence[str]) -> Iterator[VideoFeatures]:
    """Reads the table a bounded distance ahead of the caller."""
    blocks = _blocks(table, ids)
    coming = deque(islice(blocks, _BLOCKS_AHEAD))
    while coming:
        with user_errors_unwrapped():
            rows = ray.get(coming.popleft())
        coming.extend(islice(blocks, 1))
        yield from videos_in(rows, table.spec)


class CachedVideos:
    """Reads the table once into the object store, where the workers of a node share it."""

    def __init__(self, table: FeatureTable, ids: Sequence[str]) -> None:
        self._spec = table.spec
        # Starting a task takes longer than reading one block here.
        is_small = table.num_bytes(ids) <= _BLOCK_BYTES
        self._blocks = [ray.put(table.read_arrow(ids))] if is_small else [*_blocks(table, ids)]
        ray.wait(self._blocks, num_returns=len(self._blocks), fetch_local=False)

    def __call__(self, ids: Sequence[str]) -> Iterator[VideoFeatures]:
        return map(self._videos.__getitem__, ids)

    @cached_property
    def _videos(self) -> dict[str, VideoFeatures]:
        with user_errors_unwrapped():
            blocks = ray.get(self._blocks)
        return {video.id: video for rows in blocks for video in videos_in(rows, self._spec)}


def video_sources(runs: Sequence[Splits], cache_gib: float) -> list[ReadVideos]:
    """Makes a reader for each run. Runs on the same table share its cache."""
    tables = {splits.table.location: splits.table for splits in runs}
    sources = {
        location: video_source(
            table,
            [key for splits in runs if splits.table.location == location for key in splits.ids],
            cache_gib / len(tables),
        )
        for location, table in tables.items()
    }
    return [sources[splits.table.location] for splits in runs]


def video_source(table: FeatureTable, ids: Sequence[str], cache_gib: float) -> ReadVideos:
    ids = list(dict.fromkeys(ids))
    num_bytes = table.num_bytes(ids)
    # Beyond half of the object store, Ray would spill the cache to disk.
    store_bytes = ray.cluster_resources().get("object_store_memory", 0)
    if num_bytes <= min(cache_gib * 2**30, store_bytes / 2):
        return CachedVideos(table, ids)
    log.info(f"The features ({num_bytes / 2**30:.2g} GiB) exceed the cache, so they are streamed")
    return partial(streamed_videos, table.subset(ids))

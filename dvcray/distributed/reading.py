"""Reads a feature table through Ray Data, in a given order of videos.

Reading tasks import this, so it stays free of torch.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import ray
import ray.data
from ray.data.block import BlockMetadata
from ray.data.datasource import Datasource, ReadTask

from dvcray.features.record import VideoFeatures
from dvcray.features.table import FeatureTable, videos_in

if TYPE_CHECKING:
    from dvcray.training.batches import ReadVideos
    from dvcray.training.splits import Splits

log = logging.getLogger(__name__)

_BLOCK_BYTES = 32 * 2**20
_BLOCK_VIDEOS = 256
_READ_AHEAD_BYTES = 8 * _BLOCK_BYTES


class _TableSource(Datasource):
    def __init__(self, table: FeatureTable, ids: Sequence[str], block_videos: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._num_bytes = table.num_bytes(ids)
        blocks = (ids[start : start + block_videos] for start in range(0, len(ids), block_videos))
        self.tasks = [
            ReadTask(
                partial(_read_block, table.subset(block), block),
                BlockMetadata(
                    num_rows=len(block),
                    size_bytes=table.num_bytes(block),
                    exec_stats=None,
                    input_files=None,
                ),
            )
            for block in blocks
        ]

    def estimate_inmemory_data_size(self) -> int:
        return self._num_bytes

    def get_read_tasks(self, *_: Any, **__: Any) -> list[ReadTask]:
        return self.tasks


def _read_block(table: FeatureTable, ids: Sequence[str]) -> list[pa.Table]:
    return [table.read_arrow(ids)]


def read_table(table: FeatureTable, ids: Sequence[str]) -> ray.data.Dataset:
    """The rows of `ids` in that order."""
    fitting = _BLOCK_BYTES * len(ids) // table.num_bytes(ids)
    source = _TableSource(table, ids, max(1, min(_BLOCK_VIDEOS, fitting)))
    # Reading is mostly waiting, and a small claim fits beside the workers that hold the CPUs.
    dataset: ray.data.Dataset = ray.data.read_datasource(
        source, override_num_blocks=len(source.tasks), num_cpus=0.5
    )
    dataset.context.execution_options.preserve_order = True
    return dataset


class StreamedVideos:
    """Reads the table again on every call, a bounded distance ahead of the caller."""

    def __init__(self, table: FeatureTable) -> None:
        self._table = table

    def __call__(self, ids: Sequence[str]) -> Iterator[VideoFeatures]:
        if not ids:
            return
        dataset = read_table(self._table, ids)
        options = dataset.context.execution_options
        options.resource_limits = options.resource_limits.copy(
            object_store_memory=_READ_AHEAD_BYTES
        )
        for rows in dataset.iter_batches(batch_size=None, batch_format="pyarrow"):
            yield from videos_in(rows, self._table.spec)


class CachedVideos:
    """Reads the table once into the object store, where the workers of a node share it."""

    def __init__(self, table: FeatureTable, ids: Sequence[str]) -> None:
        self._spec = table.spec
        # Starting Ray Data takes longer than reading one block here.
        if table.num_bytes(ids) <= _BLOCK_BYTES:
            self._blocks = [ray.put(table.read_arrow(ids))]
        else:
            self._blocks = read_table(table, ids).materialize().to_arrow_refs()

    def __call__(self, ids: Sequence[str]) -> Iterator[VideoFeatures]:
        return map(self._videos.__getitem__, ids)

    @cached_property
    def _videos(self) -> dict[str, VideoFeatures]:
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
    return StreamedVideos(table.subset(ids))

"""Turns videos' features into Arrow rows, and back."""

import hashlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dvcray.features.record import Stream, VideoFeatures
from dvcray.features.spec import FeatureSpec

PARQUET_ERRORS = (OSError, ValueError, pa.ArrowException)
"""What reading a damaged file raises."""


def schema_of(spec: FeatureSpec) -> pa.Schema:
    columns = [("id", pa.string()), ("duration", pa.float64()), ("source", pa.string())]
    for stream in spec.streams:
        columns.append((stream.name, pa.large_list(pa.list_(pa.float16(), stream.width))))
        columns.append((f"{stream.name}_times", pa.large_list(pa.float32())))
    return pa.schema(columns)


def row_of(video: VideoFeatures, spec: FeatureSpec) -> pa.Table:
    columns = [[video.id], [video.duration_seconds], [video.source]]
    for stream_spec in spec.streams:
        stream = video.streams[stream_spec.name]
        offsets = pa.array([0, len(stream.features)], pa.int64())
        vectors = pa.FixedSizeListArray.from_arrays(stream.features.ravel(), stream_spec.width)
        columns.append(pa.LargeListArray.from_arrays(offsets, vectors))
        columns.append(pa.LargeListArray.from_arrays(offsets, stream.times_seconds))
    return pa.table(columns, schema=schema_of(spec))


def read_row_groups(parquet: pq.ParquetFile, groups: list[int], spec: FeatureSpec) -> pa.Table:
    """The rows, checked for what page checksums do not cover: page headers and the footer."""
    rows = parquet.read_row_groups(groups, use_threads=False).replace_schema_metadata()
    if not rows.schema.equals(schema_of(spec)) or any(each.null_count for each in rows.columns):
        raise ValueError("its columns are not the table's")
    return rows


def videos_in(rows: pa.Table, spec: FeatureSpec) -> Iterator[VideoFeatures]:
    """The rows as videos, whose arrays are read-only views of Arrow's buffers."""
    for batch in rows.to_batches():
        labels = (batch[name].to_pylist() for name in ("id", "duration", "source"))
        for row, (video_id, duration, source) in enumerate(zip(*labels, strict=True)):
            streams = {
                stream.name: Stream(
                    batch[stream.name][row].values.flatten().to_numpy().reshape(-1, stream.width),
                    batch[f"{stream.name}_times"][row].values.to_numpy(),
                )
                for stream in spec.streams
            }
            yield VideoFeatures(video_id, duration, source, streams)


def digest_of(video: VideoFeatures) -> str:
    """Hashes what a model sees of the video, which leaves out where it came from."""
    digest = hashlib.sha256(np.float64(video.duration_seconds).tobytes())
    for stream in video.streams.values():
        digest.update(np.ascontiguousarray(stream.features).data)
        digest.update(np.ascontiguousarray(stream.times_seconds).data)
    return digest.hexdigest()[:20]

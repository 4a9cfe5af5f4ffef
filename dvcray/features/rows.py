"""Turns videos' features into Arrow rows, and back."""

import hashlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dvcray.features.record import Stream, VideoFeatures
from dvcray.features.spec import FeatureSpec, StreamSpec

PARQUET_ERRORS = (OSError, ValueError, pa.ArrowException)
"""What reading a damaged file raises."""


def schema_of(spec: FeatureSpec) -> pa.Schema:
    columns = [("id", pa.string()), ("duration", pa.float64()), ("source", pa.string())]
    for stream in spec.streams:
        columns.append((stream.name, pa.large_list(pa.list_(pa.float16(), stream.width))))
        columns.append((f"{stream.name}_times", pa.large_list(pa.float32())))
        if stream.is_speech:
            columns.append((f"{stream.name}_ends", pa.large_list(pa.float32())))
            columns.append((f"{stream.name}_texts", pa.large_list(pa.string())))
    return pa.schema(columns)


def row_of(video: VideoFeatures, spec: FeatureSpec) -> pa.Table:
    columns = [[video.id], [video.duration_seconds], [video.source]]
    for stream_spec in spec.streams:
        stream = video.streams[stream_spec.name]
        offsets = pa.array([0, len(stream.features)], pa.int64())
        vectors = pa.FixedSizeListArray.from_arrays(stream.features.ravel(), stream_spec.width)
        columns.append(pa.LargeListArray.from_arrays(offsets, vectors))
        columns.append(pa.LargeListArray.from_arrays(offsets, stream.times_seconds))
        if stream_spec.is_speech:
            columns.append(pa.LargeListArray.from_arrays(offsets, stream.ends_seconds))
            columns.append([stream.texts])
    return pa.table(columns, schema=schema_of(spec))


def read_row_groups(parquet: pq.ParquetFile, groups: list[int], spec: FeatureSpec) -> pa.Table:
    """The rows, checked for what page checksums do not cover: page headers and the footer."""
    rows = parquet.read_row_groups(groups, use_threads=False).replace_schema_metadata()
    # A part that was written before the table gained a stream lacks its columns.
    own = set(spec.names).intersection(rows.column_names) or spec.names
    if not rows.schema.equals(schema_of(spec.only(own))) or any(c.null_count for c in rows.columns):
        raise ValueError("its columns are not the table's")
    columns: list[object] = [
        rows[column.name] if column.name in rows.column_names else [[]] * len(rows)
        for column in schema_of(spec)
    ]
    return pa.table(columns, schema=schema_of(spec))


def videos_in(rows: pa.Table, spec: FeatureSpec) -> Iterator[VideoFeatures]:
    """The rows as videos, whose arrays are read-only views of Arrow's buffers."""
    for batch in rows.to_batches():
        labels = (batch[name].to_pylist() for name in ("id", "duration", "source"))
        for row, (video_id, duration, source) in enumerate(zip(*labels, strict=True)):
            streams = {stream.name: _stream_in(batch, row, stream) for stream in spec.streams}
            yield VideoFeatures(video_id, duration, source, streams, spec.has_masks)


def _stream_in(batch: pa.RecordBatch, row: int, spec: StreamSpec) -> Stream:
    features = batch[spec.name][row].values.flatten().to_numpy().reshape(-1, spec.width)
    times = batch[f"{spec.name}_times"][row].values.to_numpy()
    if not spec.is_speech:
        return Stream(features, times)
    ends, texts = (batch[f"{spec.name}_{column}"][row].values for column in ("ends", "texts"))
    return Stream(features, times, ends.to_numpy(), tuple(texts.to_pylist()))


def digest_of(video: VideoFeatures) -> str:
    """Hashes what a model sees of the video, which leaves out where it came from."""
    digest = hashlib.sha256(np.float64(video.duration_seconds).tobytes())
    for stream in video.streams.values():
        # A stream that it lacks adds nothing, so a table's new stream leaves the others' digests.
        if len(stream):
            digest.update(np.ascontiguousarray(stream.features).data)
            digest.update(np.ascontiguousarray(stream.times_seconds).data)
        if stream.texts and stream.ends_seconds is not None:
            digest.update(stream.ends_seconds.tobytes() + "\0".join(stream.texts).encode())
    return digest.hexdigest()[:20]

"""Small made-up tables."""

import numpy as np

from dvcray.features.record import Stream, VideoFeatures
from dvcray.features.spec import FeatureSpec, StreamSpec
from dvcray.features.table_writer import TableWriter
from dvcray.storage.location import Location

SPEC = FeatureSpec((StreamSpec("rgb", 6, 2.0), StreamSpec("sound", 3, 1.0)))


def video(video_id, seed=0, seconds=4):
    rng = np.random.default_rng([seed, *video_id.encode()])
    streams = {}
    for stream in SPEC.streams:
        times = np.arange(0, seconds, 1 / stream.fps, dtype=np.float32)
        features = rng.normal(size=(len(times), stream.width)).astype(np.float16)
        streams[stream.name] = Stream(features, times)
    return VideoFeatures(video_id, float(seconds), f"/videos/{video_id}.mp4", streams)


def write(folder, videos):
    with TableWriter(Location.of(folder)) as writer:
        writer.use_spec(SPEC)
        return [writer.add(each) for each in videos]


def assert_same(found, expected):
    assert (found.id, found.source) == (expected.id, expected.source)
    assert found.duration_seconds == expected.duration_seconds
    assert list(found.streams) == list(expected.streams)
    for name, stream in expected.streams.items():
        np.testing.assert_array_equal(found.streams[name].features, stream.features, strict=True)
        np.testing.assert_array_equal(found.streams[name].times_seconds, stream.times_seconds)

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dvcray.api.extract import extract
from dvcray.api.import_features import import_features
from dvcray.distributed import extract_job, extraction
from dvcray.distributed.extract_job import assemble_videos
from dvcray.errors import InputError
from dvcray.features.result import Failure
from dvcray.features.spec import StreamSpec
from dvcray.features.table import FeatureTable
from dvcray.runtime.hardware import Hardware
from dvcray.storage.location import Location
from dvcray.video.featurizer import Featurizer
from tests.in_process import without_ray
from tests.video.backbones import save_tiny_backbone
from tests.video.numbered import steady, write_numbered


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backbone")
    save_tiny_backbone(folder)
    return folder


def files_of(folder):
    return {file.name: file.stat().st_mtime_ns for file in folder.iterdir()}


def assert_equal_to_featurizer(table):
    featurizer = Featurizer(table.spec, Hardware.choose("cpu", "float32"))
    for video in table.read(table.durations):
        alone = featurizer.features_of(video.id, Location.of(video.source))
        assert video.duration_seconds == alone.duration_seconds
        found, expected = video.streams["features"], alone.streams["features"]
        np.testing.assert_allclose(found.features, expected.features, atol=2e-3)
        np.testing.assert_array_equal(found.times_seconds, expected.times_seconds)


def test_a_table_follows_its_folder_of_videos(ray_cluster, backbone, tmp_path, monkeypatch):
    videos, out = tmp_path / "videos", tmp_path / "table"
    options = {"backbone": backbone, "fps": 5, "precision": "float32", "device": "cpu"}
    write_numbered(videos / "long.mp4", steady(70))  # Many blocks, for both workers to share.
    write_numbered(videos / "deep" / "Café 1.MKV", steady(2), first=1000)
    write_numbered(videos / "short.mp4", steady(0.2, rate=25), first=2000)
    (videos / "broken.mp4").write_text("not a video")

    first = extract(videos, out, workers=2, **options)
    assert (first.written, first.skipped, first.too_many_failed) == (3, 0, True)
    [failure] = first.failed
    assert failure.path == str(videos / "broken.mp4")
    assert "not a video" in failure.reason
    before = FeatureTable.open(out)
    assert before.durations == pytest.approx({"Café 1": 2, "long": 70, "short": 0.2})
    assert_equal_to_featurizer(before)

    write_numbered(videos / "broken.mp4", steady(1), first=3000)
    write_numbered(videos / "short.mp4", steady(3), first=500)
    with without_ray():
        second = extract(videos, out, **options)
    assert second.to_json() == {"written": 2, "skipped": 2, "failed": []}
    assert sorted(pq.read_table(out)["id"].to_pylist()) == ["Café 1", "broken", "long", "short"]
    assert FeatureTable.open(out).fingerprint(["long"]) == before.fingerprint(["long"])
    assert_equal_to_featurizer(FeatureTable.open(out))

    monkeypatch.setattr(extraction, "ray_session", lambda: pytest.fail("Ray was asked for"))
    finished = files_of(out)
    assert extract(videos, out, **options).to_json() == {"written": 0, "skipped": 4, "failed": []}
    assert extract(videos, out, limit=3, image_size=32, **options).skipped == 3
    with pytest.raises(InputError, match="fps is 5, not 1"):
        extract(videos, out, backbone=backbone)
    assert files_of(out) == finished

    np.save(tmp_path / "a.npy", np.ones((5, 16)))
    import_features(tmp_path / "a.npy", tmp_path / "imported", fps=5, backbone=str(backbone))
    assert (
        not FeatureTable.open(tmp_path / "imported")
        .spec.streams[0]
        .differences(before.spec.streams[0])
    )


def test_a_file_in_parts_and_on_keyframes_gets_the_rows_of_one_process(
    ray_cluster, backbone, tmp_path, monkeypatch
):
    monkeypatch.setattr(extract_job, "_MIN_PART_BYTES", 1)
    keyframes = {"x264-params": "keyint=17:scenecut=0"}
    video, out = write_numbered(tmp_path / "a.mp4", steady(6), options=keyframes), tmp_path / "t"
    assert extract_job.parts_of({"a": Location.of(video)}, 2) == {"a": 2}
    extract(video, out, backbone=backbone, keyframes=True, precision="float32", device="cpu")
    [row] = (table := FeatureTable.open(out)).read(["a"])
    assert row.first_stream.times_seconds == pytest.approx([0, 1.7, 2.5, 3.4, 4.5, 5.1])
    assert_equal_to_featurizer(table)
    with pytest.raises(InputError, match="keyframe sampling is on, not off"):
        extract(video, out, backbone=backbone)


def test_rows_are_assembled_in_any_order():
    def block(*rows):
        return pa.table(
            {
                "id": [row[0] for row in rows],
                "duration": [2.0] * len(rows),
                "index": pa.array([row[1] for row in rows], pa.int64()),
                "time": [(row[1] or 0) + 0.25 for row in rows],
                "reason": pa.array(
                    ["bad" if row[1] is None else None for row in rows], pa.string()
                ),
                "features": pa.FixedSizeListArray.from_arrays(
                    np.array([row[2] for row in rows], np.float16), 1
                ),
            }
        )

    blocks = [
        block(("a", 1, 11), ("failed", 0, 0), ("lost", 0, 0), ("inf", 0, np.inf)),
        block(("a", 1, 11), ("failed", None, 0), ("failed", 1, 0), ("a", 0, 10), ("inf", 1, 0)),
    ]
    files = {key: Location(f"/{key}") for key in ("a", "failed", "lost", "inf")}
    failed, whole, overflown, lost = assemble_videos(blocks, files, StreamSpec("features", 1, 1.0))
    assert whole.streams["features"].features.tolist() == [[10], [11]]
    assert whole.streams["features"].times_seconds.tolist() == [0.25, 1.25]
    assert failed == Failure("/failed", "bad")
    assert (overflown.path, lost.path) == ("/inf", "/lost")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"fps": 0}, "fps must be above 0"),
        ({"fps": float("nan")}, "fps must be above 0"),
        ({"image_size": 4}, "image size must be"),
        ({"limit": 0}, "limit must be"),
        ({"gpus_per_worker": 2}, "GPUs per worker"),
        ({"precision": "int8"}, "precision must be one of"),
        ({"device": "tpu"}, "device must be one of"),
        ({"backbone": "./absent"}, "no such folder"),
    ],
)
def test_bad_options_are_refused_before_ray_starts(tmp_path, monkeypatch, options, words):
    monkeypatch.setattr(extraction, "ray_session", lambda: pytest.fail("Ray was asked for"))
    (tmp_path / "a.mp4").touch()
    with pytest.raises(InputError, match=words):
        extract(tmp_path / "a.mp4", tmp_path / "table", **options)
    assert not (tmp_path / "table").exists()

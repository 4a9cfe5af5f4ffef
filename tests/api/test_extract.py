import numpy as np
import pyarrow.parquet as pq
import pytest

from dvcray.api.extract import extract
from dvcray.api.import_features import import_features
from dvcray.errors import InputError
from dvcray.features.table import FeatureTable
from dvcray.pipeline import decoding
from dvcray.storage.location import Location
from dvcray.video.sampling import Framing
from tests.local import features_of, watched, without_ray
from tests.video.backbones import save_tiny_backbone
from tests.video.numbered import steady, write_numbered


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backbone")
    save_tiny_backbone(folder)
    return folder


def files_of(folder):
    return {file.name: file.stat().st_mtime_ns for file in folder.iterdir()}


def assert_equal_to_one_process(table):
    for video in table.read(table.durations):
        alone = features_of(video.source, table.spec)
        assert video.duration_seconds == alone.duration_seconds
        found, expected = video.streams["features"], alone.streams["features"]
        np.testing.assert_allclose(found.features, expected.features, atol=2e-3)
        np.testing.assert_array_equal(found.times_seconds, expected.times_seconds)


def test_a_table_follows_its_folder_of_videos(ray_cluster, backbone, tmp_path):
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
    assert_equal_to_one_process(before)

    write_numbered(videos / "broken.mp4", steady(1), first=3000)
    write_numbered(videos / "short.mp4", steady(3), first=500)
    with without_ray():
        second = extract(videos, out, **options)
    assert second.to_json() == {"written": 2, "skipped": 2, "failed": []}
    assert sorted(pq.read_table(out)["id"].to_pylist()) == ["Café 1", "broken", "long", "short"]
    assert FeatureTable.open(out).fingerprint(["long"]) == before.fingerprint(["long"])
    assert_equal_to_one_process(FeatureTable.open(out))

    finished = files_of(out)
    with watched() as calls:
        assert extract(videos, out, **options).to_json() == {
            "written": 0,
            "skipped": 4,
            "failed": [],
        }
        assert extract(videos, out, limit=3, image_size=32, **options).skipped == 3
        with pytest.raises(InputError, match="fps is 5, not 1"):
            extract(videos, out, backbone=backbone)
    assert (files_of(out), calls) == (finished, [])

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
    monkeypatch.setattr(decoding, "_MIN_PART_BYTES", 1)
    keyframes = {"x264-params": "keyint=17:scenecut=0"}
    video, out = write_numbered(tmp_path / "a.mp4", steady(6), options=keyframes), tmp_path / "t"
    decode = decoding.DecodeFrames(None, Framing(1, 1), 60)
    assert len(decode.divided([decoding.raw_video("a", Location.of(video))], 2)) == 2
    extract(video, out, backbone=backbone, keyframes=True, precision="float32", device="cpu")
    [row] = (table := FeatureTable.open(out)).read(["a"])
    assert row.first_stream.times_seconds == pytest.approx([0, 1.7, 2.5, 3.4, 4.5, 5.1])
    assert_equal_to_one_process(table)
    with pytest.raises(InputError, match="keyframe sampling is on, not off"):
        extract(video, out, backbone=backbone)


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
def test_bad_options_are_refused_before_ray_starts(tmp_path, options, words):
    (tmp_path / "a.mp4").touch()
    with watched() as calls, pytest.raises(InputError, match=words):
        extract(tmp_path / "a.mp4", tmp_path / "table", **options)
    assert calls == []
    assert not (tmp_path / "table").exists()

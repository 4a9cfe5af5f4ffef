"""The output of the video_features program."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from dvcray import InputError, import_features
from dvcray.features.table import FeatureTable

SAVED = Path(__file__).parent / "data" / "video_features"
SECONDS = np.arange(10) * 1000.0


def rows(count):
    return np.arange(count * 4, dtype=np.float32).reshape(count, 4)


@pytest.fixture
def imported(tmp_path):
    """Saves arrays by name, imports them, and gives the table and each failed file's reason."""

    def run(arrays, sources=tmp_path / "source", **options):
        (tmp_path / "source").mkdir(exist_ok=True)
        for name, array in arrays.items():
            np.save(tmp_path / "source" / f"{name}.npy", array)
        failed = import_features(sources, tmp_path / "table", **options).failed
        reasons = {Path(failure.path).stem: failure.reason for failure in failed}
        return FeatureTable.open(tmp_path / "table"), reasons

    return run


@pytest.mark.parametrize(
    ("backbone", "streams", "fps", "durations"),
    [
        ("clip", ["features"], 1, [60, 120]),
        ("resnet", ["features"], 1, [60, 120]),
        # The frames after the last whole stack of 64 leave no trace in the files.
        ("i3d", ["rgb", "flow"], 30 / 64, [28 * 64 / 30, 56 * 64 / 30]),
    ],
)
@pytest.mark.parametrize("given_fps", [None, 2])
def test_ids_durations_and_times_are_the_programs(
    imported, caplog, backbone, streams, fps, durations, given_fps
):
    table, failed = imported({}, SAVED / backbone, fps=given_fps)
    assert (list(table.durations), table.spec.names, failed) == (
        ["harbour", "orchard"],
        streams,
        {},
    )
    assert list(table.durations.values()) == pytest.approx(durations)
    assert {stream.fps for stream in table.spec.streams} == {fps}
    assert ("in place of --fps 2" in caplog.text) == bool(given_fps)
    for video in table.read(table.durations):
        saved = np.load(SAVED / backbone / f"{video.id}_timestamps_ms.npy")
        for stream in video.streams.values():
            assert stream.times_seconds == pytest.approx(saved / 1000)


def test_each_backbones_folder_gives_a_stream_with_its_own_times(imported):
    table, failed = imported({}, SAVED)
    assert (table.durations, failed) == ({"harbour": 60, "orchard": 120}, {})
    rates = {stream.name: stream.fps for stream in table.spec.streams}
    assert rates == {"clip": 1, "resnet": 1, "rgb": 30 / 64, "flow": 30 / 64}


def test_files_given_by_name_take_the_times_beside_them(imported):
    table, _ = imported({}, [SAVED / "resnet" / "harbour_resnet.npy"])
    assert table.durations == {"harbour": 60}


@pytest.mark.parametrize("suffix", ["_timm", "_resnet50", "_rgb", "_s3d", "_dino_v2", ""])
def test_any_backbone_beside_timestamps_is_taken_off_the_id(imported, suffix):
    ids, arrays = ["a", "a_b", "cash_flow"], {}
    for key in ids:
        arrays |= {key + suffix: rows(10), f"{key}_timestamps_ms": SECONDS / 2, f"{key}_fps": 2}
    table, failed = imported(arrays)
    assert (table.durations, failed) == (dict.fromkeys(ids, 5), {})


@pytest.mark.parametrize("backbone", ["r21d", "r21d_rgb", "s3d"])
def test_a_backbone_that_saves_no_times_needs_a_rate(imported, backbone):
    with pytest.raises(InputError, match="give --fps"):
        imported({f"a_{backbone}": rows(10)})
    assert imported({}, fps=2)[0].durations == {"a": 5}


@pytest.mark.parametrize("sound", ["a_vggish", "a"])
def test_sound_keeps_its_own_rate_beside_timed_streams(imported, sound):
    arrays = {"a_rgb": rows(10), "a_flow": rows(10), "a_timestamps_ms": SECONDS + 1000, "a_fps": 64}
    table, failed = imported(arrays | {sound: rows(11)})
    assert (table.spec.names, table.durations, failed) == (["rgb", "flow", "vggish"], {"a": 10}, {})


def test_sound_alone_has_its_published_rate(imported):
    assert imported({"a_vggish": rows(25)})[0].durations == {"a": pytest.approx(24)}


def test_videos_sampled_at_their_own_rates_keep_them(imported):
    table, failed = imported(
        {"a_clip": rows(10), "a_timestamps_ms": SECONDS / 25}
        | {"b_clip": rows(10), "b_fps": 20}
        | {"one_clip": rows(1), "one_timestamps_ms": [0], "one_fps": 2}
        | {"opencv_clip": rows(10), "opencv_timestamps_ms": [*SECONDS[:8], 0, 0]}
    )
    assert (table.durations, failed) == ({"a": 0.4, "b": 0.5, "one": 0.5, "opencv": 10}, {})
    assert table.spec.streams[0].fps is None


def test_a_bad_side_file_fails_its_video_alone(imported):
    times = {
        "a": SECONDS,
        "few": SECONDS[:9],
        "back": -SECONDS,
        "same": SECONDS * 0,
        "no": rows(10),
    }
    arrays = {f"{key}_clip": rows(10) for key in [*times, "rate"]}
    arrays |= {f"{key}_timestamps_ms": value for key, value in times.items()}
    table, failed = imported(arrays | {"rate_fps": 0, "lone_timestamps_ms": SECONDS})
    expected = {
        "few_timestamps_ms": "holds 9 times",
        "back_timestamps_ms": "and rise",
        "same_timestamps_ms": "all the same",
        "no_timestamps_ms": "shape is (10, 4)",
        "rate_fps": "one number above 0",
        "lone_timestamps_ms": "the other videos have",
    }
    assert (table.durations, failed.keys()) == ({"a": 10}, expected.keys())
    for name, words in expected.items():
        assert words in failed[name]


def test_a_changed_side_file_is_a_changed_video(tmp_path):
    source, out = shutil.copytree(SAVED / "clip", tmp_path / "source"), tmp_path / "table"
    import_features(source, out)
    np.save(source / "harbour_timestamps_ms.npy", np.arange(60) * 2000)
    assert import_features(source, out).to_json() == {"written": 1, "skipped": 1, "failed": []}
    assert FeatureTable.open(out).durations == {"harbour": 120, "orchard": 120}


def test_an_archive_may_hold_the_same_arrays_in_a_group_for_each_video(imported, tmp_path):
    arrays = {"clip": rows(10), "timestamps_ms": SECONDS, "fps": 1.0}
    np.savez(tmp_path / "c.npz", **arrays)
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file.update({f"{key}/{name}": array for key in "ab" for name, array in arrays.items()})
    table, failed = imported({}, [tmp_path / "all.h5", tmp_path / "c.npz"])
    assert (table.durations, failed) == (dict.fromkeys("abc", 10), {})


@pytest.mark.parametrize("ids", [["a_clip", "b_clip"], ["high", "high_fps", "high_jump", "x_s3d"]])
def test_ordinary_ids_that_end_like_the_programs_are_left_whole(imported, ids):
    table, failed = imported({key: rows(2) for key in ids}, fps=1)
    assert (list(table.durations), failed) == (ids, {})

import json

import h5py
import numpy as np
import pytest

from dvcray.api.import_features import import_features
from dvcray.errors import InputError
from dvcray.features.table import FeatureTable


def values(rows, width, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, width)).astype(np.float32)


def annotate(file, **durations):
    videos = {
        key: {"duration": seconds, "timestamps": [], "sentences": []}
        for key, seconds in durations.items()
    }
    file.write_text(json.dumps(videos))
    return file


def stored(out, video_id, stream="features"):
    return next(FeatureTable.open(out).read([video_id])).streams[stream]


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "table"


def test_npy_files_become_rows_and_a_rerun_takes_only_changes(source, out):
    np.save(source / "a.npy", values(4, 5))
    np.save(source / "cash_flow.npy", np.asfortranarray(values(6, 5)).astype(">f8"))
    np.save(source / "c.npy", values(2, 5)[:, :, None, None])
    first = import_features(source, out, fps=2, backbone="maker/model")
    assert first.to_json() == {"written": 3, "skipped": 0, "failed": []}
    table = FeatureTable.open(out)
    assert table.durations == {"a": 2, "c": 1, "cash_flow": 3}
    assert str(table.spec) == "features (5 wide, 2 a second, from maker/model)"
    np.testing.assert_array_equal(stored(out, "cash_flow").features, values(6, 5).astype("f2"))
    assert stored(out, "a").times_seconds.tolist() == [0.25, 0.75, 1.25, 1.75]

    np.save(source / "a.npy", values(5, 5))
    np.save(source / "c.npy", values(2, 5))
    second = import_features(source, out, fps=2, backbone="maker/model")
    assert (second.written, second.skipped) == (1, 2)
    with pytest.raises(InputError, match="fps is 2, not 1"):
        import_features(source, out, fps=1, backbone="maker/model")


def test_tsn_has_two_streams_and_takes_durations_across_the_v_prefix(source, out, tmp_path):
    for split, key in [("training", "abc_-123456"), ("validation", "xyz")]:
        (source / split).mkdir()
        np.save(source / split / f"{key}_resnet.npy", values(8, 4))
        np.save(source / split / f"{key}_bn.npy", values(7, 2))
    np.save(source / "half_resnet.npy", values(8, 4))
    result = import_features(source, out, annotations=annotate(tmp_path / "a.json", v_xyz=4.2))
    table = FeatureTable.open(out)
    assert str(table.spec) == "resnet (4 wide, 2 a second) + bn (2 wide, 2 a second)"
    assert table.durations == {"abc_-123456": 4.0, "xyz": 4.2}
    [failure] = result.failed
    assert failure.path.endswith("half_resnet.npy")
    assert "bn" in failure.reason


def test_i3d_keeps_each_stream_at_its_own_rate(source, out):
    for name, rows, width in [("v_a_rgb", 3, 4), ("v_a_flow", 3, 4), ("v_a", 8, 2)]:
        np.save(source / f"{name}.npy", values(rows, width))
    import_features(source, out)
    table = FeatureTable.open(out)
    assert table.spec.names == ["rgb", "flow", "vggish"]
    assert table.durations == {"v_a": pytest.approx(7.68)}
    assert np.diff(stored(out, "v_a", "vggish").times_seconds) == pytest.approx([0.96] * 7)
    assert next(table.read(["v_a"])).resampled(5).shape == (5, 10)


def test_c3d_needs_durations_from_somewhere(source, out, tmp_path):
    with h5py.File(source / "sub_activitynet_v1-3.c3d.hdf5", "w") as file:
        file["v_a/c3d_features"] = values(10, 5)
        file["v_b/c3d_features"] = values(4, 5)
    with pytest.raises(InputError, match=r"give --fps .* or --annotations"):
        import_features(source, out)
    assert not out.exists()
    result = import_features(source, out, annotations=[annotate(tmp_path / "a.json", v_a=3)])
    assert FeatureTable.open(out).durations == {"v_a": 3}
    assert "v_b" in result.failed[0].path
    assert "not in the annotations" in result.failed[0].reason


def test_tsp_files_have_their_published_rate(source, out):
    for split in ("train", "valid"):
        name = f"r2plus1d_34-tsp_on_activitynet-{split}_features.h5"
        with h5py.File(source / name, "w") as file:
            file[f"v_{split}"] = values(15, 3)
    import_features(source, out)
    assert FeatureTable.open(out).durations == {"v_train": 16, "v_valid": 16}


def test_an_npz_is_one_video_or_many(source, out):
    np.savez_compressed(source / "many.npz", a=values(2, 3), b=values(3, 3))
    np.savez(source / "one.npz", features=values(4, 3), times=np.arange(4))
    np.savez(source / "unnamed.npz", values(5, 3))
    assert not import_features(source, out, fps=1).failed
    assert FeatureTable.open(out).durations == {"a": 2, "b": 3, "one": 4, "unnamed": 5}


def test_each_bad_file_is_listed_with_its_reason_and_the_rest_are_kept(source, out):
    class Trap:
        def __reduce__(self):
            return (source / "unpickled").mkdir, ()

    for name in ("good", "good2", "short"):
        np.save(source / f"{name}.npy", values(40, 3))
    (source / "short.npy").write_bytes((source / "short.npy").read_bytes()[:200])
    np.save(source / "a_wide.npy", values(4, 9))
    np.save(source / "flat.npy", np.zeros(3))
    np.save(source / "rowless.npy", np.zeros((0, 3)))
    np.save(source / "nan.npy", np.array([[0, 0, 0], [0, 0, np.nan]]))
    np.save(source / "large.npy", np.full((2, 3), 1e6))
    np.save(source / "words.npy", np.array([["a"]]))
    np.save(source / "object.npy", np.array([[Trap()]]), allow_pickle=True)
    with (source / "vast.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**12, 3)}
        np.lib.format.write_array_header_1_0(file, header)
    (source / "empty.npy").touch()
    for name in ("text.npy", "zip.npz", "hdf.h5"):
        (source / name).write_text("not what it claims")

    result = import_features(source, out, fps=1)
    reasons = {failure.path.rpartition("/")[2]: failure.reason for failure in result.failed}
    expected = {
        "short.npy": "cut short",
        "a_wide.npy": "9 wide, and the others are 3",
        "flat.npy": "shape is (3,)",
        "rowless.npy": "shape is (0, 3)",
        "nan.npy": "row 1, column 2 is nan",
        "large.npy": "too large for half precision",
        "words.npy": "real numbers",
        "object.npy": "pickled",
        "vast.npy": "over the limit",
        "empty.npy": "empty",
        "text.npy": "not in NumPy's",
        "zip.npz": "cannot be read",
        "hdf.h5": "cannot be read",
    }
    assert reasons.keys() == expected.keys()
    for name, words in expected.items():
        assert words in reasons[name]
    assert list(FeatureTable.open(out).durations) == ["good", "good2"]
    assert not (source / "unpickled").exists()


def test_two_arrays_with_one_id_are_both_named(source, out):
    np.save(source / "a.npy", values(2, 3))
    np.savez(source / "more.npz", a=values(2, 3))
    with pytest.raises(InputError, match=r"a\.npy and .*more\.npz\[a\] both have the id 'a'"):
        import_features(source, out, fps=1)


def test_a_rate_that_the_annotations_contradict_is_pointed_out(source, out, tmp_path, caplog):
    np.save(source / "a.npy", values(60, 3))
    import_features(source, out, fps=1, annotations=annotate(tmp_path / "a.json", a=30))
    assert "check --fps" in caplog.text


def test_annotations_of_other_videos_are_refused(source, out, tmp_path):
    np.save(source / "a.npy", values(2, 3))
    with pytest.raises(InputError, match="no id matches"):
        import_features(source, out, annotations=annotate(tmp_path / "a.json", other=3))


@pytest.mark.parametrize("spelling", ["v_a", "a"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_file_without_durations_keeps_those_of_another(source, out, tmp_path, spelling, order):
    np.save(source / "a.npy", values(4, 3))
    (tmp_path / "b.csv").write_text(f"video,start,end,sentence\n{spelling},0,1,A dog runs.\n")
    files = [annotate(tmp_path / "a.json", v_a=5), tmp_path / "b.csv"]
    import_features(source, out, fps=1, annotations=files[::order])
    assert FeatureTable.open(out).durations == {"a": 5}


def test_a_later_import_matches_ids_by_their_prefix_and_not_by_their_zeros(source, out):
    for names in (["01", "v_a"], ["1", "a"]):
        for file in source.iterdir():
            file.unlink()
        for name in names:
            np.save(source / f"{name}.npy", values(2 * len(name), 5))
        import_features(source, out, fps=2)
    assert FeatureTable.open(out).durations == {"01": 2, "1": 1, "v_a": 1}

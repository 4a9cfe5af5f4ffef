import json
import pickle
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dvcray.errors import InputError
from dvcray.features import table_writer as writer
from dvcray.features.rows import videos_in
from dvcray.features.table import FeatureTable
from tests.features.made import SPEC, assert_same, video, write

VIDEOS = {f"v{number:02}": video(f"v{number:02}", seconds=number + 1) for number in range(20)}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "ROW_GROUP_BYTES", 1000)
    monkeypatch.setattr(writer, "PART_BYTES", 4000)
    write(tmp_path, VIDEOS.values())
    assert len(list(tmp_path.glob("*.parquet"))) > 1
    return tmp_path


def test_rows_come_in_the_order_asked_with_repeats(folder):
    table = FeatureTable.open(folder)
    ids = ["v19", "v00", "v07", "v19", "v01"]
    for found, video_id in zip(table.read(ids), ids, strict=True):
        assert_same(found, VIDEOS[video_id])
    assert table.spec == SPEC
    assert table.durations == {key: each.duration_seconds for key, each in VIDEOS.items()}
    assert table.num_bytes(ids) == pytest.approx(table.read_arrow(ids).nbytes, rel=0.1)
    assert list(table.read([])) == []


def test_views_of_sliced_and_chunked_rows_copy_nothing(folder):
    table = FeatureTable.open(folder)
    rows = pa.concat_tables([table.read_arrow(["v03", "v04"]), table.read_arrow(["v05"])]).slice(1)
    first, second = videos_in(rows, SPEC)
    assert_same(first, VIDEOS["v04"])
    assert_same(second, VIDEOS["v05"])
    again = next(videos_in(rows, SPEC))
    assert np.shares_memory(first.streams["rgb"].features, again.streams["rgb"].features)


def test_a_subset_pickles_and_knows_only_its_videos(folder):
    subset = pickle.loads(pickle.dumps(FeatureTable.open(folder).subset(["v02"])))
    assert_same(next(subset.read(["v02"])), VIDEOS["v02"])
    with pytest.raises(InputError, match="no video 'v03'"):
        subset.read_arrow(["v03"])


def test_pyarrow_reads_the_folder_as_it_is(folder):
    rows = pq.read_table(folder).sort_by("id")
    assert rows["id"].to_pylist() == list(VIDEOS)
    assert rows["rgb"][3].as_py() == VIDEOS["v03"].streams["rgb"].features.tolist()


def test_the_fingerprint_follows_content_alone(folder, tmp_path_factory):
    before = FeatureTable.open(folder)
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    write(elsewhere, [replace(VIDEOS[key], source="/moved") for key in ("v01", "v00")])
    write(folder, [video("v02", 1, 3), replace(VIDEOS["v03"], duration_seconds=9.0), video("new")])
    after = FeatureTable.open(folder)
    for table in (after, FeatureTable.open(elsewhere)):
        assert table.fingerprint(["v01", "v00"]) == before.fingerprint(["v00", "v01"])
    for changed in ("v02", "v03"):
        assert after.fingerprint([changed]) != before.fingerprint([changed])


def test_a_flipped_bit_is_found_and_harms_only_its_row_group(folder):
    stored = VIDEOS["v19"].streams["rgb"].features.tobytes()
    [part] = [file for file in folder.glob("*.parquet") if stored in file.read_bytes()]
    part.write_bytes(part.read_bytes().replace(stored, bytes([stored[0] ^ 1]) + stored[1:]))
    table = FeatureTable.open(folder)
    with pytest.raises(InputError, match=f"{part.name}: .* damaged"):
        table.read_arrow(["v19"])
    assert len(table.read_arrow(list(VIDEOS)[:-1])) == 19


def test_a_missing_part_is_named(folder):
    part = next(folder.glob("*.parquet"))
    part.unlink()
    with pytest.raises(InputError, match=f"{part.name}: .* gone"):
        FeatureTable.open(folder).read_arrow(list(VIDEOS))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format_version": 4}, "format version 4"),
        ({"videos": {"a": 3}}, "videos.a"),
        ({"parts": {"../outside.parquet": 1}, "videos": {}}, "not one of this table's part files"),
    ],
)
def test_a_bad_manifest_is_refused(folder, change, words):
    file = folder / "_manifest.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(InputError, match=words):
        FeatureTable.open(folder)


def test_a_folder_that_is_no_table_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a feature table"):
        FeatureTable.open(tmp_path)

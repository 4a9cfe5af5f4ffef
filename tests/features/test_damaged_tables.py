import json
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import dvcray
from dvcray.errors import InputError
from dvcray.features import table_writer as writer
from dvcray.features.damage import check_parts, lost_ids_of
from dvcray.features.manifest import Manifest
from dvcray.features.table import FeatureTable
from dvcray.storage.location import Location
from tests.features.made import assert_same, video, write

IDS = [f"v{number}" for number in range(6)]
OLD_TABLE = Path(__file__).parent / "data" / "unsealed"
"""Release 9eef5e0 wrote it, from `video("a")` and `video("b")`."""


def features(video_id):
    return np.random.default_rng(IDS.index(video_id)).normal(size=(100, 8)).astype(np.float16)


def zero_the_middle(part):
    stored, before = features("v1").tobytes()[500:600], part.stat()
    part.write_bytes(part.read_bytes().replace(stored, bytes(100)))
    os.utime(part, ns=(before.st_atime_ns, before.st_mtime_ns))


HARMS = {
    "missing": (Path.unlink, IDS[:3]),
    "empty": (lambda part: part.write_bytes(b""), IDS[:3]),
    "cut": (lambda part: part.write_bytes(part.read_bytes()[:-100]), IDS[:3]),
    "zeroed": (lambda part: part.write_bytes(bytes(part.stat().st_size)), IDS[:3]),
    "middle": (zero_the_middle, ["v1"]),
}


def unseal(table):
    document = json.loads((table / "_manifest.json").read_text())
    del document["seals"]
    (table / "_manifest.json").write_text(json.dumps(document))


def part_of(table, video_id):
    return table / Manifest.read(Location.of(table)).videos[video_id].part


def rerun(table, sources="arrays"):
    return dvcray.import_features(table.parent / sources, table, fps=1)


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Two parts of three videos, with a row group for each."""
    (tmp_path / "arrays").mkdir()
    for video_id in IDS:
        np.save(tmp_path / "arrays" / f"{video_id}.npy", features(video_id))
    with monkeypatch.context() as patch:
        patch.setattr(writer, "ROW_GROUP_BYTES", 1)
        patch.setattr(writer, "PART_BYTES", 6000)
        rerun(tmp_path / "table")
    return tmp_path / "table"


@pytest.mark.parametrize("is_sealed", [True, False])
@pytest.mark.parametrize("kind", HARMS)
def test_damage_is_reported_and_a_rerun_makes_only_the_lost_videos(table, kind, is_sealed):
    if not is_sealed:
        unseal(table)
    fingerprint = FeatureTable.open(table).fingerprint(IDS)
    (harm, lost), part, sound_part = HARMS[kind], part_of(table, "v1"), part_of(table, "v5")
    harm(part)
    facts = dvcray.inspect(table)
    assert (facts["damaged_parts"], facts["damaged_videos"]) == ([part.name], lost)
    with pytest.raises(InputError, match=f"{part.name}: .*damaged.* run the `dvcray extract`"):
        FeatureTable.open(table).read_arrow(IDS)

    assert rerun(table).to_json() == {"written": len(lost), "skipped": 6 - len(lost), "failed": []}
    assert dvcray.inspect(table)["damaged_parts"] == []
    assert sorted(pq.read_table(table)["id"].to_pylist()) == IDS
    assert sound_part.exists()
    mended = FeatureTable.open(table)
    assert mended.fingerprint(IDS) == fingerprint
    for found in mended.read(IDS):
        np.testing.assert_array_equal(found.streams["features"].features, features(found.id))


def test_a_lost_video_that_is_not_made_again_stays_reported(table, caplog):
    part_of(table, "v1").unlink()
    assert rerun(table, "arrays/v0.npy").written == 1
    assert "did not make again: 2, such as 'v1'" in caplog.text
    assert dvcray.inspect(table)["damaged_videos"] == ["v1", "v2"]
    assert rerun(table).written == 2


def test_a_part_damaged_outside_its_rows_is_rewritten_from_them(table):
    part = part_of(table, "v1")
    part.write_bytes(bytes(4) + part.read_bytes()[4:])
    assert dvcray.inspect(table)["damaged_parts"] == [part.name]
    assert rerun(table).written == 0
    assert not part.exists()
    assert sorted(pq.read_table(table)["id"].to_pylist()) == IDS


def test_an_outage_is_not_taken_for_damage(table, monkeypatch):
    read_bytes, before = Location.read_bytes, set(table.iterdir())

    def failing(file, *limit):
        if file.name.endswith(".parquet"):
            raise InputError("cannot be read: timed out")
        return read_bytes(file, *limit)

    monkeypatch.setattr(Location, "read_bytes", failing)
    with pytest.raises(InputError, match="timed out"):
        rerun(table)
    assert set(table.iterdir()) == before


def test_an_object_store_is_read_only_where_a_part_is_unsealed_or_replaced(table, monkeypatch):
    read_bytes, fetched = Location.read_bytes, []

    def counted(file, *limit):
        fetched.append(file.name)
        return read_bytes(file, *limit)

    def parts_fetched():
        fetched.clear()
        rerun(table)
        return [name for name in fetched if name.endswith(".parquet")]

    monkeypatch.setattr(Location, "read_bytes", counted)
    monkeypatch.setattr(Location, "is_local", property(lambda at: at.uri != str(table)))
    monkeypatch.setattr(Location, "filesystem", Location.of("/").filesystem)
    monkeypatch.setattr("dvcray.storage.location._S3", "")
    part, last = part_of(table, "v1"), part_of(table, "v5")
    unseal(table)
    os.utime(part, (1, 1))
    os.utime(last, (2, 2))
    assert len(parts_fetched()) == 2
    assert parts_fetched() == []
    os.utime(table / "_manifest.json", (2, 2))
    assert parts_fetched() == [last.name]
    os.utime(table / "_manifest.json", (3, 3))
    part.write_bytes(bytes(part.stat().st_size))
    assert parts_fetched() == [part.name]
    assert not part.exists()


def test_a_table_of_the_first_release_is_sound_and_keeps_its_fingerprint(tmp_path):
    table = shutil.copytree(OLD_TABLE, tmp_path / "table")
    assert dvcray.inspect(table)["damaged_parts"] == []
    assert write(table, [video("a"), video("b")]) == [False, False]
    assert (table / "_manifest.json").read_bytes() == (OLD_TABLE / "_manifest.json").read_bytes()
    write(table, [video("c")])
    assert FeatureTable.open(table).fingerprint(["a", "b"]) == "99c5ac0d7088cb24"


def test_zeroes_anywhere_in_an_unsealed_part_are_found_or_harmless(tmp_path):
    table = Location.of(shutil.copytree(OLD_TABLE, tmp_path / "table"))
    [part] = Path(table).glob("*.parquet")
    content, manifest, opened = part.read_bytes(), Manifest.read(table), FeatureTable.open(table)
    for start in range(0, len(content) - 16, 13):
        part.write_bytes(content[:start] + bytes(16) + content[start + 16 :])
        lost = lost_ids_of(check_parts(table, manifest)[1])
        for video_id in "ab":
            if video_id in lost:
                with pytest.raises(InputError, match="damaged"):
                    opened.read_arrow([video_id])
            else:
                assert_same(next(opened.read([video_id])), video(video_id))


def test_inspect_prints_the_facts_and_the_remedy_and_exits_2(table, run_cli):
    part = part_of(table, "v1")
    part.unlink()
    done = run_cli("inspect", table, "--json")
    assert (done.returncode, json.loads(done.stdout)["damaged_videos"]) == (2, IDS[:3])
    assert f"{part}: this part of the table is missing. Videos lost: 3" in done.stderr
    assert "dvcray import-features" in done.stderr

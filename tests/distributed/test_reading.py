"""Workers get a table's videos in the order that they ask for, cached or streamed."""

import shutil

import pytest

from dvcray import InputError
from dvcray.distributed import reading
from dvcray.features.table import FeatureTable


@pytest.mark.parametrize("cache_gib", [0, 1])
def test_many_blocks_come_in_order_and_a_lost_part_is_named(
    toy, ray_cluster, monkeypatch, tmp_path, cache_gib
):
    monkeypatch.setattr(reading, "_BLOCK_BYTES", 1)
    table = FeatureTable.open(shutil.copytree(toy.table, tmp_path / "copy"))
    ids = list(table.durations)[::-1]
    assert len(ids) > reading._BLOCKS_AHEAD
    found = reading.video_source(table, ids, cache_gib)(ids)
    for ours, theirs in zip(found, table.read(ids), strict=True):
        assert ours.id == theirs.id
        assert (ours.first_stream.features == theirs.first_stream.features).all()

    shutil.rmtree(tmp_path / "copy")
    with pytest.raises(InputError, match=r"\A\S+: this part of the table is gone"):
        list(reading.video_source(table, ids, cache_gib)(ids))

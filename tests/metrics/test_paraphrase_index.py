import gzip
import logging
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
import pytest

from dvcray.metrics.meteor import indexing, paraphrases
from dvcray.metrics.words import longer_keys, word_keys

TABLE = [("a lot of", "many"), ("a lot of", "lots of"), ("begin", "start"), ("café", "bar")]
open_afresh = paraphrases.open_index.__wrapped__


@pytest.fixture(autouse=True)
def small_table(tmp_path, monkeypatch):
    file = tmp_path / "table.gz"
    file.write_bytes(gzip.compress("".join(f"0.5\n{a}\n{b}\n" for a, b in TABLE).encode()))
    monkeypatch.setattr(paraphrases, "data_file", lambda name: file)
    monkeypatch.setenv("DVCRAY_CACHE", str(tmp_path / "cache"))


def number_of(index, phrase):
    [key] = reduce(longer_keys, word_keys(phrase.split())[:, None], np.zeros(1, np.uint64))
    return index.keys.tolist().index(key)


def assert_holds_the_table(index):
    for phrase in ("a", "a lot", "a lot of", "begin", "café", "lots", "many"):
        number = number_of(index, phrase)
        found = index.targets[index.offsets[number] : index.offsets[number + 1]]
        assert found.tolist() == [number_of(index, b) for a, b in TABLE if a == phrase]


@pytest.mark.parametrize("block_bytes", [3, 20, 2**20])
def test_the_index_holds_the_table_wherever_blocks_end(monkeypatch, block_bytes):
    monkeypatch.setattr(indexing, "_BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(indexing, "_BLOCKS_PER_MERGE", 2)
    assert_holds_the_table(open_afresh())


def test_many_at_once_build_it_once(monkeypatch):
    builds, build = [], indexing.index_paraphrases
    monkeypatch.setattr(indexing, "index_paraphrases", lambda t: builds.append(t) or build(t))
    with ThreadPoolExecutor(4) as pool:
        for index in pool.map(lambda _: open_afresh(), range(4)):
            assert_holds_the_table(index)
    assert len(builds) == 1


@pytest.mark.parametrize("num_bytes", [0, 10, -4])
def test_a_file_cut_short_is_built_again(tmp_path, num_bytes):
    open_afresh()
    [file] = (tmp_path / "cache").glob("*/targets.npy")
    file.write_bytes(file.read_bytes()[:num_bytes])
    assert_holds_the_table(open_afresh())


def test_an_unwritable_cache_costs_only_time(tmp_path, caplog):
    (tmp_path / "cache").write_text("a file in the folder's place")
    with caplog.at_level(logging.WARNING):
        assert_holds_the_table(open_afresh())
    assert "set DVCRAY_CACHE" in caplog.text

"""Turns the 270 MB text of METEOR's paraphrase table into arrays, a block at a time."""

import gzip
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from dvcray.metrics.meteor.paraphrases import KEY_MULTIPLIER, IndexArrays, word_key

_Keys = npt.NDArray[np.uint64]
_BLOCK_BYTES = 2**21
_BLOCKS_PER_MERGE = 16


def index_paraphrases(table: Path) -> IndexArrays:
    key_of = cache(word_key)
    sources, targets, beginnings = [], [], []
    for phrases in _phrase_blocks(table):
        words = pc.split_pattern(phrases, " ")
        encoded = words.values.dictionary_encode()
        vocabulary = np.fromiter(map(key_of, encoded.dictionary.to_pylist()), np.uint64)
        whole, partial = _phrase_keys(vocabulary[encoded.indices], words.offsets.to_numpy())
        sources.append(whole[0::2])
        targets.append(whole[1::2])
        beginnings.append(_distinct(partial))
        if len(beginnings) > _BLOCKS_PER_MERGE:
            beginnings = [_distinct(beginnings)]
    keys = _distinct(beginnings)
    del beginnings
    source_numbers, target_numbers = _numbers(keys, sources), _numbers(keys, targets)
    del sources, targets, whole
    offsets = np.zeros(len(keys) + 1, np.uint32)
    np.cumsum(np.bincount(source_numbers, minlength=len(keys)), out=offsets[1:])
    return IndexArrays(keys, offsets, target_numbers[np.argsort(source_numbers, kind="stable")])


def _phrase_blocks(table: Path) -> Iterator[pa.Array]:
    """Phrases and their paraphrases by turns. An entry's first line, a probability, is unused."""
    with gzip.open(table) as file:
        rest = b""
        while block := file.read(_BLOCK_BYTES):
            lines = pc.split_pattern(pa.array([rest + block]), "\n").values
            num_whole = (len(lines) - 1) // 3 * 3
            rest = b"\n".join(lines[num_whole:].to_pylist())
            yield lines[:num_whole].filter(np.arange(num_whole) % 3 > 0).cast(pa.string())


def _phrase_keys(words: _Keys, offsets: npt.NDArray[np.int32]) -> tuple[_Keys, list[_Keys]]:
    """Each phrase's key, and the keys of the phrases' first word, first two words, and so on."""
    starts, lengths = offsets[:-1], np.diff(offsets)
    keys = np.zeros(len(starts), np.uint64)
    beginnings = []
    for place in range(lengths.max(initial=0)):
        longer = np.flatnonzero(lengths > place)
        beginnings.append(keys[longer] * np.uint64(KEY_MULTIPLIER) + words[starts[longer] + place])
        keys[longer] = beginnings[-1]
    return keys, beginnings


def _distinct(parts: list[_Keys]) -> _Keys:
    # Sorting in place takes a fraction of the time and memory of np.unique's hash table.
    keys = np.concatenate(parts)
    keys.sort()
    distinct: _Keys = keys[np.concatenate(([True], keys[1:] != keys[:-1]))]
    return distinct


def _numbers(keys: _Keys, parts: list[_Keys]) -> npt.NDArray[np.uint32]:
    return np.concatenate([keys.searchsorted(part).astype(np.uint32) for part in parts])

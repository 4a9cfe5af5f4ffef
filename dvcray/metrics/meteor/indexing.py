"""Turns the 270 MB text of METEOR's paraphrase table into arrays, a block at a time."""

import gzip
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from dvcray.metrics.meteor.paraphrases import ParaphraseIndex
from dvcray.metrics.ragged import distinct
from dvcray.metrics.words import Keys, longer_keys, word_keys

_BLOCK_BYTES = 2**21
_BLOCKS_PER_MERGE = 16


def index_paraphrases(table: Path) -> ParaphraseIndex:
    sources, run_lengths, targets, beginnings = [], [], [], []
    for phrases in _phrase_blocks(table):
        words = pc.split_pattern(phrases, " ")
        encoded = words.values.dictionary_encode()
        vocabulary = word_keys(encoded.dictionary.to_pylist())
        whole, partial = _phrase_keys(vocabulary[encoded.indices], words.offsets.to_numpy())
        # The table is sorted by its first phrase, so a run of entries needs that key only once.
        firsts = np.flatnonzero(np.append(True, whole[2::2] != whole[:-2:2]))
        sources.append(whole[0::2][firsts])
        run_lengths.append(np.diff(firsts, append=len(whole) // 2).astype(np.uint32))
        targets.append(whole[1::2].copy())
        beginnings.append(distinct(np.concatenate(partial)))
        if len(beginnings) > _BLOCKS_PER_MERGE:
            beginnings = [distinct(np.concatenate(beginnings))]
    keys = distinct(np.concatenate(beginnings))
    del beginnings
    target_numbers = _drain_into_numbers(targets, keys)
    source_numbers = _drain_into_numbers(sources, keys).repeat(np.concatenate(run_lengths))
    offsets = np.zeros(len(keys) + 1, np.uint32)
    np.cumsum(np.bincount(source_numbers, minlength=len(keys)), out=offsets[1:])
    return ParaphraseIndex(keys, offsets, target_numbers[source_numbers.argsort(kind="stable")])


def _phrase_blocks(table: Path) -> Iterator[pa.Array]:
    """Phrases and their paraphrases by turns. An entry's first line, a probability, is unused."""
    with gzip.open(table) as file:
        rest = b""
        while block := file.read(_BLOCK_BYTES):
            lines = pc.split_pattern(pa.array([rest + block]), "\n").values
            num_whole = (len(lines) - 1) // 3 * 3
            rest = b"\n".join(lines[num_whole:].to_pylist())
            if num_whole:
                yield lines[:num_whole].filter(np.arange(num_whole) % 3 > 0).cast(pa.string())


def _phrase_keys(words: Keys, offsets: npt.NDArray[np.int32]) -> tuple[Keys, list[Keys]]:
    """Each phrase's key, and the keys of the phrases' first word, first two words, and so on."""
    starts, lengths = offsets[:-1], np.diff(offsets)
    keys = np.zeros(len(starts), np.uint64)
    beginnings = []
    for place in range(lengths.max(initial=0)):
        longer = np.flatnonzero(lengths > place)
        beginnings.append(longer_keys(keys[longer], words[starts[longer] + place]))
        keys[longer] = beginnings[-1]
    return keys, beginnings


def _drain_into_numbers(parts: list[Keys], keys: Keys) -> npt.NDArray[np.uint32]:
    """Each key's place among `keys`. Empties `parts` on the way, to keep the peak memory down."""
    numbers = []
    while parts:
        wanted = np.concatenate(parts[:_BLOCKS_PER_MERGE])
        del parts[:_BLOCKS_PER_MERGE]
        order = wanted.argsort()  # Searching in order stays within the processor's cache.
        numbers.append(np.empty(len(wanted), np.uint32))
        numbers[-1][order] = keys.searchsorted(wanted[order])
    return np.concatenate(numbers)

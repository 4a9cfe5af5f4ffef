"""The search index: a cache of one stream's moments, which follows the table's changes.

A video is known by its fingerprint, so changed features are never mistaken for old ones. Files are
written whole and whatever is missing is made again, so searches need no lock and survive a kill.
"""

import hashlib
import heapq
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import platformdirs

from dvcray.errors import InputError
from dvcray.events import Floats
from dvcray.retrieval.moments import Moments
from dvcray.retrieval.shards import Shard
from dvcray.runtime.progress import Progress
from dvcray.storage.location import Location

log = logging.getLogger(__name__)

SHARD_BYTES = 8 * 2**20
# Parquet readers pass over names that begin with an underscore. Other moments need another version.
_FOLDER = "_search-v1"


class Match(NamedTuple):
    score: float
    video: str
    span: tuple[float, float]
    number: int
    """The moment's place among those of its video."""


class MomentIndex:
    def __init__(
        self,
        table: Location,
        name: str,
        ids: Mapping[str, str],
        make: Callable[[Iterable[str]], Iterator[Moments]],
    ) -> None:
        """`ids` has each video's id by its key in a shard. `make` gives some ids' moments."""
        self._name, self._ids, self._moments_of = name, ids, make
        cache = os.environ.get("DVCRAY_CACHE") or platformdirs.user_cache_dir("dvcray")
        digest = hashlib.sha256(table.uri.encode()).hexdigest()[:16]
        roots = [table / _FOLDER, Location.of(cache) / _FOLDER / digest]
        self._folders = [root if name == "frames" else root / name for root in roots]
        """The second is for a table that cannot be written to."""
        self._pending: list[Shard] = []
        self._pending_bytes = 0
        self._superseded: set[Location] = set()
        """Files to delete once what is pending has been written."""

    def best(self, score: Callable[[Shard], Floats], top: int) -> list[Match]:
        """Ranks all moments, holding one shard at a time."""
        matches: list[Match] = []
        for shard in self.shards():
            scores, ends = score(shard).round(5), shard.counts.cumsum()
            rows = np.argsort(-scores, kind="stable")[:top]
            for row, video in zip(rows, ends.searchsorted(rows, "right"), strict=True):
                number, key = int(row - ends[video] + shard.counts[video]), shard.keys[video]
                span = tuple(shard.spans[row].tolist())
                matches.append(Match(float(scores[row]), self._ids[key], span, number))
            matches = heapq.nsmallest(top, matches, lambda each: (-each.score, *each[1:]))
        return matches

    def shards(self) -> Iterator[Shard]:
        """Yields every video's moments once, a shard at a time, and brings the cache up to date."""
        due = dict(self._ids)
        small: list[tuple[Shard, Location]] = []
        for file, stored in self._stored():
            is_due = [due.pop(key, None) is not None for key in stored.keys.tolist()]
            live = stored.only(np.array(is_due, bool))
            yield live
            if not all(is_due):
                self._add(live, file)
            elif 2 * live.num_bytes < SHARD_BYTES and not small:
                small.append((live, file))
        if due:
            # New videos join a small shard, so that a table that grows daily keeps few files.
            for live, file in small:
                self._add(live, file)
            yield from self._make(due)
        self._flush()

    def _stored(self) -> Iterator[tuple[Location, Shard]]:
        files = [file for folder in self._folders for file in _shard_files(folder)]
        for file in files:
            # Another search may have replaced it since the listing.
            with suppress(InputError):
                if shard := Shard.from_bytes(file.read_bytes()):
                    yield file, shard
                else:
                    _delete(file)

    def _make(self, due: dict[str, str]) -> Iterator[Shard]:
        log.info(f"Indexing {len(due):,} videos' {self._name.partition('-')[0]}, once")
        fresh: list[Shard] = []
        num_bytes = 0
        with Progress("Indexing", len(due)) as progress:
            videos = zip(due, self._moments_of(due.values()), strict=True)
            for number, (key, moments) in enumerate(videos, 1):
                fresh.append(Shard.of(key, moments))
                num_bytes += fresh[-1].num_bytes
                progress.advance()
                if num_bytes >= SHARD_BYTES or number == len(due):
                    self._add(shard := Shard.joined(fresh))
                    yield shard
                    fresh, num_bytes = [], 0

    def _add(self, shard: Shard, superseded: Location | None = None) -> None:
        self._pending += [shard] if len(shard.keys) else []
        self._pending_bytes += shard.num_bytes
        self._superseded |= {superseded} if superseded else set()
        if self._pending_bytes >= SHARD_BYTES:
            self._flush()

    def _flush(self) -> None:
        written = self._write(Shard.joined(self._pending)) if self._pending else None
        for file in self._superseded - {written}:
            _delete(file)
        self._pending, self._pending_bytes, self._superseded = [], 0, set()

    def _write(self, shard: Shard) -> Location | None:
        name = f"{hashlib.sha256(shard.keys.tobytes()).hexdigest()[:16]}.npz"
        while self._folders:
            try:
                (file := self._folders[0] / name).write_bytes(shard.to_bytes())
                return file
            except InputError as error:
                self._folders.pop(0)
                if not self._folders:
                    log.warning(f"the index is not kept, so each search will make it anew: {error}")
        return None


def _shard_files(folder: Location) -> list[Location]:
    with suppress(InputError):
        return [file for file, _ in folder.children() if file.name.endswith(".npz")]
    return []


def _delete(file: Location) -> None:
    """A file that stays does no harm, since its stale videos are passed over."""
    with suppress(InputError, OSError):
        file.delete()

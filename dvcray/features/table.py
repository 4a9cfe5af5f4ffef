"""Reads the feature table: a folder of Parquet files with a row for each video."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from dvcray.errors import InputError
from dvcray.features.damage import REMEDY
from dvcray.features.manifest import MANIFEST_NAME, Entry, Manifest
from dvcray.features.record import VideoFeatures
from dvcray.features.rows import PARQUET_ERRORS, read_row_groups, schema_of, videos_in
from dvcray.features.spec import FeatureSpec
from dvcray.runtime.groups import within_budget
from dvcray.storage.location import Location, PathLike

log = logging.getLogger(__name__)

_BYTES_PER_READ = 32 * 2**20


@dataclass(frozen=True, eq=False, repr=False)
class FeatureTable:
    """A table as it was when opened. It holds an index and no features, and can be pickled."""

    location: Location
    spec: FeatureSpec
    entries: Mapping[str, Entry]
    stored_spec: FeatureSpec | None = None
    """The files' spec, if `spec` has only some of their streams."""
    _files_by_part: dict[str, dict[str, str]] = field(default_factory=dict, init=False)

    @classmethod
    def open(cls, where: PathLike) -> Self:
        location = Location.of(where)
        if not cls.exists(location):
            cause = f"it holds no {MANIFEST_NAME}" if location.is_folder() else "no such folder"
            raise InputError(
                f"{location}: not a feature table ({cause}); make one with `dvcray extract`, "
                "`dvcray import-features` or `dvcray import-transcripts`"
            )
        manifest = Manifest.read(location)
        return cls(location, manifest.spec, manifest.videos)

    @staticmethod
    def exists(where: PathLike) -> bool:
        return (Location.of(where) / MANIFEST_NAME).is_file()

    @cached_property
    def durations(self) -> Mapping[str, float]:
        """Seconds by id, in order of id."""
        return {key: self.entries[key].duration_seconds for key in sorted(self.entries)}

    def file_of(self, video_id: str) -> str:
        """Where the video was last found, or "" if its row is imported or cannot be read."""
        if (entry := self._entry(video_id)).file is not None:
            return entry.file
        if entry.part not in self._files_by_part:
            part, files = self.location / entry.part, self._files_by_part.setdefault(entry.part, {})
            with suppress(*PARQUET_ERRORS):
                columns = ["id", "source"]
                rows = part.retrying(
                    lambda: pq.read_table(part.path, columns=columns, filesystem=part.filesystem)
                )
                for row in rows.to_pylist():
                    files[row["id"]] = VideoFeatures(row["id"], 0, row["source"], {}).media_file
        return self._files_by_part[entry.part].get(video_id, "")

    def of(self, entries: Mapping[str, Entry]) -> Self:
        """A handle on the rows that these entries of its index point to."""
        return replace(self, entries=entries)

    def subset(self, ids: Iterable[str]) -> Self:
        """A handle on these videos alone, light enough to send to a task."""
        return self.of({key: self._entry(key) for key in ids})

    def as_in(self, spec: FeatureSpec, source: str | None = None) -> Self:
        """Keeps to the streams of a model's spec, and to the videos that have any of them."""
        spec.require_within(self.spec, source or str(self.location))
        names = set(spec.names)
        entries = {key: each for key, each in self.entries.items() if names & each.stamps.keys()}
        if left_out := self.entries.keys() - entries.keys():
            log.warning(
                f"{self.location}: {len(left_out):,} videos, such as {min(left_out)!r}, lack "
                f"{' and '.join(spec.names)}, and are left out"
            )
        return replace(self, spec=spec, entries=entries, stored_spec=self.stored_spec or self.spec)

    def ids_without(self, stream: str) -> list[str]:
        """Lists the videos for which a stream was never made. A silent video has its speech."""
        return [key for key in self.durations if stream not in self.entries[key].stamps]

    def fingerprint(self, ids: Iterable[str] | None = None) -> str:
        """Hashes the features and durations of these videos, or of all, and nothing else."""
        digest = hashlib.sha256()
        for video_id in sorted(set(self.entries if ids is None else ids)):
            digest.update(f"{video_id}\0{self._entry(video_id).digest}\0".encode())
        return digest.hexdigest()[:16]

    def num_bytes(self, ids: Iterable[str]) -> int:
        """The memory that these videos' rows take."""
        return sum(self._entry(video_id).num_bytes for video_id in ids)

    def read(self, ids: Iterable[str]) -> Iterator[VideoFeatures]:
        """The videos in the order given, read a few at a time."""
        ids = list(ids)
        for batch in within_budget([self._entry(key).num_bytes for key in ids], _BYTES_PER_READ):
            yield from videos_in(self.read_arrow(ids[batch]), self.spec)

    def read_arrow(self, ids: Sequence[str]) -> pa.Table:
        """The videos' rows in the order given. An id may repeat."""
        wanted = defaultdict(set)
        for video_id in ids:
            wanted[self._entry(video_id).part].add(video_id)
        rows = {}
        for part, part_ids in wanted.items():
            rows.update(self._rows_in_part(part, part_ids))
        if not rows:
            return schema_of(self.spec).empty_table()
        # A copy, so that the rows do not keep their whole row groups in memory.
        return pa.Table.from_batches([pa.concat_batches([rows[video_id] for video_id in ids])])

    def _rows_in_part(self, part: str, ids: set[str]) -> dict[str, pa.RecordBatch]:
        file = self.location / part
        row_groups = sorted({self.entries[video_id].row_group for video_id in ids})

        def read() -> pa.Table:
            with pq.ParquetFile(
                file.path, filesystem=file.filesystem, page_checksum_verification=True
            ) as parquet:
                return read_row_groups(parquet, row_groups, self.stored_spec or self.spec)

        try:
            table = file.retrying(read).select(schema_of(self.spec).names)
        except FileNotFoundError:
            raise InputError(
                f"{file}: this part of the table is gone. If a job has updated the table since it "
                f"was opened, run this command again. Otherwise the table is damaged. {REMEDY}"
            ) from None
        except PARQUET_ERRORS as error:
            raise _damaged(file, " ".join(str(error).split())) from None
        rows = {
            video_id: batch.slice(row, 1)
            for batch in table.to_batches()
            for row, video_id in enumerate(batch["id"].to_pylist())
            if video_id in ids
        }
        if missing := ids - rows.keys():
            raise _damaged(file, f"video {min(missing)!r} is not where the manifest puts it")
        return rows

    def _entry(self, video_id: str) -> Entry:
        if video_id not in self.entries:
            raise InputError(f"{self.location}: the table has no video {video_id!r}")
        return self.entries[video_id]


def _damaged(part: Location, cause: str) -> InputError:
    return InputError(f"{part}: this part of the table is damaged ({cause}). {REMEDY}")

"""Adds videos to a feature table. Killed at any point, it leaves a table that opens."""

import filecmp
import json
import time
import uuid
from dataclasses import asdict
from types import TracebackType
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from dvcray.errors import InputError
from dvcray.features.manifest import Entry, Manifest, is_part_name
from dvcray.features.record import VideoFeatures
from dvcray.features.rows import digest_of, row_of, schema_of
from dvcray.features.spec import FeatureSpec
from dvcray.features.table import FeatureTable
from dvcray.lock import WriterLock
from dvcray.storage import Location

# Training reads videos in random order, and a reader pays for a whole row group and footer.
ROW_GROUP_BYTES = 2**18
PART_BYTES = 64 * 2**20
COMMIT_SECONDS = 30.0
# A commit rewrites the manifest, so they grow rarer as that grows slower.
_WORK_PER_COMMIT = 50


class TableWriter:
    """Holds the table's lock for the length of a `with` block. Call `use_spec` before `add`."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._lock = WriterLock(location, "table")
        self._opened_ns = time.time_ns()
        self._made_folder = False
        self._manifest: Manifest | None = None
        self._pending: dict[str, tuple[pa.Table, Entry]] = {}
        self._pending_bytes = 0
        self._has_changes = False
        self._next_commit = time.monotonic() + COMMIT_SECONDS

    def __enter__(self) -> Self:
        self._require_table_or_nothing()
        self._made_folder = not self._location.is_folder()
        self._lock.acquire()
        try:
            if FeatureTable.exists(self._location):
                self._manifest = Manifest.read(self._location)
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            # Whatever stopped the job, the videos that it finished are worth keeping.
            self.commit()
            if error is None and self._manifest:
                self._drop_superseded_rows()
                self._delete_unnamed_files()
        finally:
            self._lock.release()
            if self._made_folder and not self._location.children():
                self._location.delete()

    @property
    def spec(self) -> FeatureSpec | None:
        """None for a new table."""
        return self._manifest.spec if self._manifest else None

    def use_spec(self, spec: FeatureSpec) -> None:
        """Give a new table its spec, or check that an old one has it."""
        if self._manifest:
            spec.require_match(self._manifest.spec, str(self._location))
        else:
            self._manifest = Manifest(spec, {}, {})

    def is_current(self, video_id: str, stamp: str) -> bool:
        """Whether the table has the video as its source was at this stamp."""
        entry = self._manifest.videos.get(video_id) if self._manifest else None
        return entry is not None and entry.stamp == stamp

    def require_no_namesake(self, video_id: str, source: str) -> None:
        """Refuse to replace the row of another file, unless that file is gone or is a copy."""
        manifest = self._manifest
        if manifest is None or video_id not in manifest.videos:
            return
        [row] = FeatureTable(self._location, manifest.spec, manifest.videos).read([video_id])
        old, new = Location(row.source), Location(source)
        if old == new or not old.is_file():
            return
        if not (old.is_local and new.is_local and filecmp.cmp(old, new, shallow=False)):
            raise InputError(
                f"{old} and {new} both have the id {video_id!r}, and {self._location} holds the "
                "first; rename one, or use another table"
            )

    def add(self, video: VideoFeatures, stamp: str = "") -> bool:
        """Add or replace a video. False if the table already had this very content."""
        manifest = self._require_manifest()
        digest, old = digest_of(video), manifest.videos.get(video.id)
        is_news = old is None or old.digest != digest or video.id in self._pending
        if is_news:
            row = row_of(video, manifest.spec)
            entry = Entry("", 0, video.duration_seconds, row.nbytes, digest, stamp)
            self._pending[video.id] = row, entry
            self._pending_bytes += entry.num_bytes
        elif old and old.stamp != stamp:
            manifest.videos[video.id] = old._replace(stamp=stamp)
            self._has_changes = True
        if time.monotonic() >= self._next_commit:
            self.commit()
        elif self._pending_bytes >= PART_BYTES:
            self._write_part()
        return is_news

    def commit(self) -> None:
        """Make all that was added so far part of the table."""
        self._write_part()
        started = time.monotonic()
        if self._has_changes:
            self._lock.claim.require_held()
            self._require_manifest().write(self._location)
            self._has_changes = False
        now = time.monotonic()
        self._next_commit = now + max(COMMIT_SECONDS, _WORK_PER_COMMIT * (now - started))

    def _write_part(self) -> None:
        if not self._pending:
            return
        self._lock.claim.require_held()
        manifest = self._require_manifest()
        part = f"part-{uuid.uuid4().hex}.parquet"
        groups: list[list[pa.Table]] = []
        entries, room = {}, 0
        for video_id, (row, entry) in self._pending.items():
            if entry.num_bytes > room:
                groups.append([])
                room = ROW_GROUP_BYTES
            groups[-1].append(row)
            room -= entry.num_bytes
            entries[video_id] = entry._replace(part=part, row_group=len(groups) - 1)
        (self._location / part).write_bytes(_parquet_of(groups, manifest.spec))
        manifest.parts[part] = len(entries)
        manifest.videos.update(entries)
        self._has_changes = True
        self._pending, self._pending_bytes = {}, 0

    def _drop_superseded_rows(self) -> None:
        """Move the live rows out of such parts, since other tools read the files as they are."""
        manifest = self._require_manifest()
        stale_parts = manifest.parts_with_superseded_rows()
        table = FeatureTable(self._location, manifest.spec, manifest.videos)
        for ids in stale_parts.values():
            for video in table.read(ids):
                entry = manifest.videos[video.id]
                self._pending[video.id] = row_of(video, manifest.spec), entry
                self._pending_bytes += entry.num_bytes
            if self._pending_bytes >= PART_BYTES:
                self._write_part()
        for part in stale_parts:
            del manifest.parts[part]
            self._has_changes = True
        self.commit()

    def _delete_unnamed_files(self) -> None:
        """Superseded parts, and what killed jobs left."""
        self._lock.claim.require_held()
        live = self._require_manifest().parts
        for file, info in self._location.children():
            # A young draft may be the renewal of our own lock.
            is_old_draft = _is_draft(file.name) and info.mtime_ns < self._opened_ns
            if is_old_draft or (is_part_name(file.name) and file.name not in live):
                file.delete()

    def _require_table_or_nothing(self) -> None:
        if self._location.is_file():
            raise InputError(f"{self._location}: this is a file, and a table is a folder")
        if FeatureTable.exists(self._location):
            return
        for file, _ in self._location.children():
            if not (file.name.startswith((".", "_lock-")) or is_part_name(file.name)):
                raise InputError(
                    f"{self._location}: this folder is not a feature table, and holds other "
                    f"files, such as {file.name}; choose a new or empty folder"
                )

    def _require_manifest(self) -> Manifest:
        assert self._manifest, "use_spec comes first"
        return self._manifest


def _is_draft(name: str) -> bool:
    return name.startswith(".") and name.endswith(".tmp")


def _parquet_of(groups: list[list[pa.Table]], spec: FeatureSpec) -> bytes:
    schema = schema_of(spec).with_metadata({"dvcray.spec": json.dumps(asdict(spec))})
    sink = pa.BufferOutputStream()
    # Half-precision features hardly compress, and have no use for dictionaries or statistics.
    with pq.ParquetWriter(
        sink,
        schema,
        compression="none",
        use_dictionary=False,
        write_statistics=["id", "duration"],
        write_page_checksum=True,
    ) as parquet:
        for rows in groups:
            parquet.write_table(pa.concat_tables(rows))
    return bytes(sink.getvalue())

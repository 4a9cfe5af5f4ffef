"""Adds videos to a feature table. Killed at any point, it leaves a table that opens."""

import json
import logging
import time
import uuid
import zlib
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from dvcray.errors import InputError
from dvcray.features.damage import check_parts, describe_damage, lost_ids_of
from dvcray.features.manifest import MANIFEST_NAME, Entry, Manifest, Seal, is_part_name
from dvcray.features.merging import joined_spec, joined_video, leads
from dvcray.features.record import VideoFeatures
from dvcray.features.rows import digest_of, row_of, schema_of, videos_in
from dvcray.features.sources import stamp_of
from dvcray.features.spec import FeatureSpec
from dvcray.features.table import FeatureTable
from dvcray.storage.location import Location
from dvcray.storage.lock import WriterLock

log = logging.getLogger(__name__)

# Training reads videos in random order, and a reader pays for a whole row group and footer.
ROW_GROUP_BYTES = 2**18
PART_BYTES = 64 * 2**20
COMMIT_SECONDS = 30.0
# A commit rewrites the manifest, so they grow rarer as that grows slower.
_WORK_PER_COMMIT = 50


class TableWriter:
    """Holds the table's lock for the length of a `with` block. Call `use_spec` before `add`."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self._opened_ns = time.time_ns()
        self._index: Manifest | None = None
        """None until a new table is given its spec."""
        self._outdated_parts: set[str] = set()
        """Those that are damaged, or that lack a stream's columns."""
        self._lost_ids: set[str] = set()
        """The videos whose rows are damaged, until they are added again."""
        self._pending: dict[str, tuple[pa.Table, Entry]] = {}
        self._pending_bytes = 0
        self._has_changes = False
        self._next_commit = time.monotonic() + COMMIT_SECONDS

    def __enter__(self) -> Self:
        self._require_table_or_nothing()
        with ExitStack() as stack:
            self._claim = stack.enter_context(WriterLock(self.location, "table"))
            self._delete_old_drafts()
            if FeatureTable.exists(self.location):
                self._index = Manifest.read(self.location)
                self._check_parts()
                self._fill_in_files()
            self._lock = stack.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        with self._lock:
            # Whatever stopped the job, the videos that it finished are worth keeping.
            self.commit()
            if kind is None and self._index:
                self._drop_superseded_rows()
                self._delete_unnamed_parts()
                self._warn_of_lost_videos()

    @property
    def spec(self) -> FeatureSpec | None:
        """The table's spec, or None for a new table."""
        return self._index.spec if self._index else None

    @property
    def ids(self) -> Collection[str]:
        return self._index.videos.keys() if self._index else ()

    @property
    def table(self) -> FeatureTable | None:
        """The rows that have been written so far, or None for a new table."""
        return self._written if self._index else None

    def use_spec(self, spec: FeatureSpec) -> None:
        """Gives a new table its spec. An old one must have these streams, or gains them."""
        if (manifest := self._index) is None:
            self._index = Manifest(spec, {}, {})
        elif (joined := joined_spec(manifest.spec, spec, str(self.location))) != manifest.spec:
            if joined.names != manifest.spec.names:
                log.info(f"{self.location} gains {spec}, beside {manifest.spec}")
                self._write_part()
                self._outdated_parts |= manifest.parts.keys()
            manifest.spec = joined

    def entry(self, video_id: str) -> Entry | None:
        """The video's entry in the index, even if its row is damaged or not yet written."""
        if video_id in self._pending:
            return self._pending[video_id][1]
        return self._index.videos.get(video_id) if self._index else None

    def stamps(self, video_id: str) -> Mapping[str, str]:
        """Gives the state of each stream's source, if the table has the video undamaged."""
        entry = self.entry(video_id)
        return entry.stamps if entry and video_id not in self._lost_ids else {}

    def add(self, video: VideoFeatures, stamp: str = "") -> bool:
        """Adds or replaces a video's streams, and keeps its others. False if nothing changes."""
        entry, kept = self.entry(video.id), self.stamps(video.id)
        made, spec = {**kept, **dict.fromkeys(video.streams, stamp)}, self._manifest.spec
        # In the spec's order, since readers take the first stamp for that of the video's source.
        stamps = {name: made[name] for name in spec.names if name in made}
        old = self.row(video.id) if kept.keys() - video.streams.keys() else None
        file = video.source if video.has_pixels else (entry and entry.file) or video.media_file
        is_first = leads(video.streams, kept, spec)
        checksum = entry.checksum if entry and not is_first else video.source_checksum
        video = joined_video(video, old, kept, spec)
        digest = digest_of(video)
        self._lost_ids.discard(video.id)
        is_stored = bool(kept) and video.id not in self._pending
        is_news = not is_stored or self._manifest.videos[video.id].digest != digest
        if is_news:
            row = row_of(video, spec)
            entry = Entry("", 0, video.duration_seconds, row.nbytes, digest, stamps, file, checksum)
            self._pending[video.id] = row, entry
            self._pending_bytes += entry.num_bytes
        elif kept != stamps:
            self._amend(video.id, stamps=stamps, file=file, checksum=checksum)
        if time.monotonic() >= self._next_commit:
            self.commit()
        elif self._pending_bytes >= PART_BYTES:
            self._write_part()
        return is_news

    def move(self, video_id: str, file: str) -> None:
        """Records where a video's file has been found."""
        if self._manifest.videos[video_id].file != file:
            self._amend(video_id, file=file)

    def drop(self, video_id: str) -> None:
        """Takes a video out, with all its streams. Its part is rewritten when the job ends."""
        del self._manifest.videos[video_id]
        self._lost_ids.discard(video_id)
        self._has_changes = True

    def commit(self) -> None:
        """Makes all that was added so far part of the table."""
        self._write_part()
        started = time.monotonic()
        if self._has_changes:
            self._write_manifest()
            self._has_changes = False
        now = time.monotonic()
        self._next_commit = now + max(COMMIT_SECONDS, _WORK_PER_COMMIT * (now - started))

    def row(self, video_id: str) -> VideoFeatures:
        """Reads a video that has `stamps`."""
        if video_id in self._pending:
            return next(videos_in(self._pending[video_id][0], self._manifest.spec))
        return next(self._written.read([video_id]))

    @property
    def _manifest(self) -> Manifest:
        assert self._index, "use_spec comes first"
        return self._index

    @property
    def _written(self) -> FeatureTable:
        return FeatureTable(self.location, self._manifest.spec, self._manifest.videos)

    def _amend(self, video_id: str, **changes: Any) -> None:
        self._manifest.videos[video_id] = self._manifest.videos[video_id]._replace(**changes)
        self._has_changes = True

    def _check_parts(self) -> None:
        manifest = self._manifest
        seals, damages = check_parts(self.location, manifest)
        if damages:
            log.warning(describe_damage(self.location, damages))
        self._outdated_parts, self._lost_ids = set(damages), set(lost_ids_of(damages))
        # New seals spare the next job a download, or the decoding of a large table.
        if self.location.is_local:
            new = seals.keys() - manifest.seals.keys()
            num_bytes = sum(each.num_bytes for each in manifest.videos.values() if each.part in new)
            self._has_changes = num_bytes > PART_BYTES
        else:
            self._has_changes = not seals.items() <= manifest.seals.items()
        manifest.seals |= seals

    def _fill_in_files(self) -> None:
        """Migrates an index of version 1 or 2, which is written only with the next change."""
        table = self._written
        for key, entry in table.entries.items():
            if entry.file is None:
                self._manifest.videos[key] = entry._replace(file=table.file_of(key))

    def _write_manifest(self) -> None:
        content = self._manifest.to_bytes()
        try:
            with (self.location / MANIFEST_NAME).replacing() as draft:
                draft.write(content)
                # If a job takes over after this check, it deletes the draft before it reads.
                self._claim.require_held()
        except InputError:
            self._claim.require_held()
            raise

    def _write_part(self) -> None:
        if not self._pending:
            return
        self._claim.require_held()
        manifest = self._manifest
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
        file, content = self.location / part, _parquet_of(groups, manifest.spec)
        file.write_bytes(content)
        manifest.seals[part] = Seal(zlib.crc32(content), stamp_of(file.info()))
        manifest.parts[part] = len(entries)
        manifest.videos.update(entries)
        self._has_changes = True
        self._pending, self._pending_bytes = {}, 0

    def _drop_superseded_rows(self) -> None:
        """Rewrites outdated parts and those with superseded rows, which other tools would read."""
        manifest = self._manifest
        stale_parts = {
            part: live
            for part, live in manifest.videos_by_part().items()
            if len(live) < manifest.parts[part] or part in self._outdated_parts
            # A lost video keeps its part in the manifest, so that the loss stays known.
            if self._lost_ids.isdisjoint(live)
        }
        for ids in stale_parts.values():
            for video in self._written.read(ids):
                entry = manifest.videos[video.id]
                self._pending[video.id] = row_of(video, manifest.spec), entry
                self._pending_bytes += entry.num_bytes
            if self._pending_bytes >= PART_BYTES:
                self._write_part()
        for part in stale_parts:
            del manifest.parts[part]
            manifest.seals.pop(part, None)
            self._has_changes = True
        self.commit()

    def _delete_old_drafts(self) -> None:
        """Deletes what killed jobs left, and what a stalled job would commit when it wakes."""
        for file, info in self.location.children():
            is_draft = file.name.startswith(".") and file.suffix == ".tmp"
            # A young draft may be the renewal of our own lock.
            if is_draft and info.mtime_ns < self._opened_ns:
                file.delete()

    def _delete_unnamed_parts(self) -> None:
        """Deletes superseded parts, and those of killed jobs."""
        files = self.location.children()
        # After the listing, so that it cannot hold the parts of a job that took over.
        self._claim.require_held()
        for file, _ in files:
            if is_part_name(file.name) and file.name not in self._manifest.parts:
                file.delete()

    def _warn_of_lost_videos(self) -> None:
        if self._lost_ids:
            log.warning(
                f"{self.location}: the table is still damaged. Videos that this job did not make "
                f"again: {len(self._lost_ids):,}, such as {min(self._lost_ids)!r}. Run it on their "
                "files too, or make a new table"
            )

    def _require_table_or_nothing(self) -> None:
        if self.location.is_file():
            raise InputError(f"{self.location}: this is a file, and a table is a folder")
        if FeatureTable.exists(self.location):
            return
        for file, _ in self.location.children():
            if not (file.name.startswith((".", "_lock-")) or is_part_name(file.name)):
                raise InputError(
                    f"{self.location}: this folder is not a feature table, and holds other "
                    f"files, such as {file.name}; choose a new or empty folder"
                )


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

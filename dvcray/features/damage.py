"""Finds the parts of a table that are missing or damaged, and the videos that this costs."""

import zlib
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from dvcray.features.manifest import MANIFEST_NAME, Entry, Manifest, Seal
from dvcray.features.rows import PARQUET_ERRORS, digest_of, read_row_groups, videos_in
from dvcray.features.sources import stamp_of
from dvcray.features.spec import FeatureSpec
from dvcray.runtime.progress import Progress
from dvcray.storage.location import Location

REMEDY = (
    "To mend it, run the `dvcray extract` or `dvcray import-features` that made it again, which "
    "makes only the lost videos anew"
)
_PARTS_AT_ONCE = 4


@dataclass(frozen=True)
class Damage:
    cause: str
    lost_ids: tuple[str, ...]


def check_parts(table: Location, manifest: Manifest) -> tuple[dict[str, Seal], dict[str, Damage]]:
    """The seal of each sound part, and the damage of each other one.

    A part that storage fails to deliver is an error, so that an outage never counts as damage.
    """
    listed = {file.name: info for file, info in table.children() if info.type == fs.FileType.File}
    videos = manifest.videos_by_part()

    def check(part: str) -> Seal | Damage:
        if part not in listed:
            return Damage("missing", tuple(videos[part]))
        known, stamp = manifest.seals.get(part), stamp_of(listed[part])
        # An object changes only by being replaced. A file on a disk can change under its stamp.
        # S3's times are whole seconds, so one from the manifest's own second proves nothing.
        is_settled = not table.is_local and listed[part].mtime_ns < listed[MANIFEST_NAME].mtime_ns
        if known and known.stamp == stamp and is_settled:
            return known
        content = (table / part).read_bytes()
        seal = Seal(zlib.crc32(content), stamp)
        if known and known.crc32 == seal.crc32:
            return seal
        lost_ids = _unreadable_ids(content, videos[part], manifest.spec)
        return Damage("damaged", lost_ids) if lost_ids or known else seal

    seals, damages = {}, {}
    with (
        ThreadPoolExecutor(_PARTS_AT_ONCE) as pool,
        Progress("Checking", len(videos), "parts") as progress,
    ):
        for part, outcome in zip(videos, pool.map(check, videos), strict=True):
            if isinstance(outcome, Seal):
                seals[part] = outcome
            else:
                damages[part] = outcome
            progress.advance()
    return seals, damages


def lost_ids_of(damages: Mapping[str, Damage]) -> list[str]:
    return sorted(video_id for damage in damages.values() for video_id in damage.lost_ids)


def describe_damage(table: Location, damages: Mapping[str, Damage]) -> str:
    part, lost = min(damages), lost_ids_of(damages)
    others = f", and {len(damages) - 1:,} more parts are missing or damaged" * (len(damages) > 1)
    example = f", such as {lost[0]!r}" if lost else ""
    return (
        f"{table / part}: this part of the table is {damages[part].cause}{others}. "
        f"Videos lost: {len(lost):,}{example}"
    )


def _unreadable_ids(
    content: bytes, entries: Mapping[str, Entry], spec: FeatureSpec
) -> tuple[str, ...]:
    """Decodes each row group alone, and compares each video with the manifest's digest."""
    digests: dict[int, dict[str, str]] = defaultdict(dict)
    try:
        parquet = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
    except PARQUET_ERRORS:
        return tuple(entries)
    for group in {entry.row_group for entry in entries.values()}:
        with suppress(*PARQUET_ERRORS):
            rows = read_row_groups(parquet, [group], spec)
            digests[group] = {video.id: digest_of(video) for video in videos_in(rows, spec)}
    return tuple(
        key for key, entry in entries.items() if digests[entry.row_group].get(key) != entry.digest
    )

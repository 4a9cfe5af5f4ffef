"""Cuts a search's hits out of their videos."""

import logging
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from dvcray.features.result import UnusableFile
from dvcray.features.staleness import is_another_video
from dvcray.features.table import FeatureTable
from dvcray.retrieval.hits import Hit
from dvcray.runtime.progress import Progress
from dvcray.storage.location import Location
from dvcray.storage.overwriting import OverwriteGuard
from dvcray.video.decoder import Decoder, local_copy

log = logging.getLogger(__name__)

_MAX_NAME_BYTES = 200
_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|%]|\A[.-]')


def write_clips(
    hits: Sequence[Hit], table: FeatureTable, folder: Location, guard: OverwriteGuard
) -> list[Hit]:
    """Gives each hit its `clip`. One whose video cannot be cut gets a warning, and none."""
    by_video: dict[str, dict[Location, Hit]] = defaultdict(dict)
    for hit in hits:
        by_video[hit.video][_clip_of(hit, folder)] = hit
    guard.check(*(file for own in by_video.values() for file in own))
    written = set()
    with closing(Decoder()) as decoder, Progress("Cutting", len(by_video)) as progress:
        for video_id, own in by_video.items():
            try:
                with local_copy(_video_file(video_id, table)) as path:
                    for file, hit in own.items():
                        with guard.writing(file):
                            _cut(decoder, Location.of(path), hit, file)
                        written.add(file)
            except UnusableFile as error:
                log.warning(f"no clip of {video_id!r}: {error.failure.reason}")
            progress.advance()
    files = (_clip_of(hit, folder) for hit in hits)
    return [
        replace(hit, clip=str(file)) if file in written else hit
        for hit, file in zip(hits, files, strict=True)
    ]


def _clip_of(hit: Hit, folder: Location) -> Location:
    """A name depends on the span alone, so that several searches can share a folder."""
    name = _UNSAFE.sub(lambda mark: f"%{ord(mark[0]):02X}", hit.video)
    name = name.encode(errors="replace")[-_MAX_NAME_BYTES:].decode(errors="ignore")
    return folder / f"{name}_{hit.start_seconds:.2f}-{hit.end_seconds:.2f}.mp4"


def _video_file(video_id: str, table: FeatureTable) -> Location:
    if not (source := table.file_of(video_id)):
        raise UnusableFile(video_id, "the table knows of no video file for it")
    if not (file := Location(source)).is_file():
        raise UnusableFile(source, f"{file} is gone; if it has moved, run `dvcray extract` again")
    entry = table.entries[video_id]
    if any(is_another_video(made, entry.checksum, file) for made in entry.stamps.values()):
        raise UnusableFile(source, f"{file} has changed; run `dvcray extract` again")
    return file


def _cut(decoder: Decoder, video: Location, hit: Hit, file: Location) -> None:
    with tempfile.TemporaryDirectory(prefix="dvcray-") as scratch:
        decoder.cut(video, hit.start_seconds, hit.end_seconds, draft := Path(scratch, "clip.mp4"))
        with draft.open("rb") as content, file.replacing() as destination:
            shutil.copyfileobj(content, destination)

"""Matches video files with a table's rows, so that an id never passes to another video.

A row follows a file that is moved. It is pruned when its file is deleted, but never when its disk
is only unmounted.
"""

import filecmp
import logging
import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from itertools import takewhile
from pathlib import PurePosixPath

from dvcray.errors import InputError
from dvcray.events import AUDIO_SUFFIXES, VIDEO_SUFFIXES, VideoPath, distinct_ids, match_ids
from dvcray.features.merging import leads
from dvcray.features.sources import Sources, as_locations
from dvcray.features.table import FeatureTable
from dvcray.features.table_writer import TableWriter
from dvcray.storage.location import Location

log = logging.getLogger(__name__)

StampedVideos = Mapping[str, tuple[Location, str]]
"""Each video's file and a stamp that changes when the file does, by id."""


def path_of_file(file: Location | str) -> VideoPath:
    """Unlike `path_of`, it keeps the encoding of accents, and drops a suffix of any kind."""
    path = PurePosixPath(str(file))
    return (*path.parts[1:-1], path.stem)


def named_as_in(table: FeatureTable, videos: StampedVideos) -> StampedVideos:
    """Gives the videos the table's ids, and a new one an id that no namesake there has.

    An imported row's id may differ from the file's as `match_ids` allows.
    """
    paths = {key: path_of_file(file) for key, (file, _) in videos.items()}
    names = {path[-1] for path in paths.values()}
    rows = {
        key: path_of_file(table.file_of(key))
        for key in table.entries
        if key.rpartition("/")[2] in names and table.file_of(key)
    }
    by_path = {path: key for key, path in rows.items()}
    ids = {key: by_path[path] for key, path in paths.items() if path in by_path}
    for key, row in ids.items():
        old, new = Location(table.file_of(row)), videos[key][0]
        if old != new and not _is_other_medium(table, row, new) and _differ(old, new):
            raise InputError(f"{old} and {new} both have the id {row!r}; rename one")
    ids |= _moved(table, _without(videos, ids), rows.keys() - ids.values())

    free = table.entries.keys() - ids.values()
    spelled = match_ids(_without(videos, ids), free)
    for key, (file, _) in _without(videos, ids).items():
        if (known := spelled.get(key, key)) in free and _is_other_medium(table, known, file):
            ids[key] = known

    fresh = distinct_ids([*paths.values(), *rows.values()], taken=table.entries)
    ids |= {key: fresh[paths[key]] for key in _without(videos, ids)}
    return dict(sorted((ids[key], video) for key, video in videos.items()))


def record_moves(writer: TableWriter, videos: StampedVideos) -> None:
    """Keeps the table's index up to date with where its videos are."""
    table = writer.table
    for key, (file, _) in videos.items():
        if table and key in table.entries and not _is_other_medium(table, key, file):
            writer.move(key, str(file))


def require_no_namesake(writer: TableWriter, key: str, source: str, made: Collection[str]) -> None:
    """Refuses to mix up the streams of two files, unless the old one is gone or is a copy."""
    entry, kept = writer.entry(key), writer.stamps(key)
    if not (entry and kept and writer.spec) or entry.file == source:
        return
    old, new = Location(writer.row(key).source), Location(source)
    replaces = leads(kept.keys() & made, kept, writer.spec)
    are_videos = old.suffix in VIDEO_SUFFIXES and new.suffix in VIDEO_SUFFIXES
    if old == new or not (replaces or are_videos) or not old.is_file():
        return
    if not (old.is_local and new.is_local) or _differ(old, new):
        raise InputError(
            f"{old} and {new} both have the id {key!r}, and {writer.location} holds the first; "
            "rename one, or use another table"
        )


def folders_to_prune(sources: Sources) -> list[Location]:
    """Gives the folders among the sources, and refuses one that is missing or empty."""
    folders = [source for source in as_locations(sources) if not source.is_file()]
    if not folders:
        raise InputError("--prune drops the videos deleted from a folder, and none was given")
    for folder in folders:
        if not folder.children():
            state = "this folder is empty" if folder.is_folder() else "no such folder"
            raise InputError(f"{folder}: {state}, so nothing is pruned; is its disk mounted?")
    return folders


def prune_deleted(
    writer: TableWriter, folders: Sequence[Location], found: Collection[str]
) -> tuple[str, ...]:
    """Drops the videos that were under the folders, and are neither among `found` nor there."""
    if (table := writer.table) is None:
        return ()
    prefixes = tuple(f"{folder.uri.rstrip('/')}/" for folder in folders)
    files = {key: Location(table.file_of(key)) for key in table.entries.keys() - found}
    gone = sorted(key for key, f in files.items() if f.uri.startswith(prefixes) and not f.is_file())
    for key in gone:
        _refuse_broken_link(files[key])
    for key in gone:
        writer.drop(key)
    if gone:
        log.info(f"Pruning {len(gone):,} videos whose files are gone, such as {files[gone[0]]}")
    return tuple(gone)


def _refuse_broken_link(file: Location) -> None:
    """A link into a disk that is not mounted looks like a deletion, and is none."""
    path = file.uri
    while file.is_local and not os.path.exists(path):
        if os.path.islink(path):
            raise InputError(
                f"{path}: this link leads nowhere, so nothing is pruned; mount its disk, or delete "
                "the link"
            )
        path = os.path.dirname(path)


def _without(videos: StampedVideos, ids: Mapping[str, str]) -> StampedVideos:
    return {key: video for key, video in videos.items() if key not in ids}


def _moved(table: FeatureTable, videos: StampedVideos, rows: set[str]) -> dict[str, str]:
    """Finds the rows of files that were moved or copied, which keep their name, size and bytes."""
    candidates = defaultdict(list)
    for row in sorted(rows):
        sizes = {stamp.partition("@")[0] for stamp in table.entries[row].stamps.values()}
        for size in sizes:
            candidates[path_of_file(table.file_of(row))[-1], size].append(row)
    pairs = [
        (-_num_shared_folders(file, table.file_of(row)), key, row)
        for key, (file, stamp) in videos.items()
        for row in candidates.get((path_of_file(file)[-1], stamp.partition("@")[0]), ())
    ]
    ids: dict[str, str] = {}
    free, checksum_of = set(rows), cache(Location.sampled_checksum)
    for _, key, row in sorted(pairs):
        old, new = Location(table.file_of(row)), videos[key][0]
        checksum = table.entries[row].checksum
        if key in ids or row not in free or (checksum and checksum != checksum_of(new)):
            continue
        if not _differ(old, new):
            ids[key] = row
            free.remove(row)
    return ids


def _num_shared_folders(first: Location, second: str) -> int:
    pairs = zip(path_of_file(first)[::-1], path_of_file(second)[::-1], strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _differ(old: Location, new: Location) -> bool:
    """Compares the bytes, where both files are on a disk."""
    if not (old.is_local and new.is_local and old.is_file()):
        return False
    return not (os.path.samefile(old, new) or filecmp.cmp(old, new, shallow=False))


def _is_other_medium(table: FeatureTable, row: str, file: Location) -> bool:
    """Whether the row was imported, or one of the two is a video and the other its sound track."""
    if not (known := table.file_of(row)):
        return True
    return (Location(known).suffix in AUDIO_SUFFIXES) != (file.suffix in AUDIO_SUFFIXES)

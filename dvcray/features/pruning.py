"""Drops the rows of videos that were deleted, and never those of a disk that is not mounted."""

import logging
import os
from collections.abc import Collection, Sequence

from dvcray.errors import InputError
from dvcray.features.sources import Sources, as_locations
from dvcray.features.table_writer import TableWriter
from dvcray.storage.location import Location

log = logging.getLogger(__name__)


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

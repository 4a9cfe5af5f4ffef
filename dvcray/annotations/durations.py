"""Takes the durations of imported videos from annotation files."""

import logging
from collections.abc import Sequence

from dvcray.annotations.files import read_annotations
from dvcray.errors import InputError
from dvcray.events import match_ids
from dvcray.storage.location import Location

log = logging.getLogger(__name__)


def annotated_durations(
    files: Sequence[Location], ids: Sequence[str], what: str
) -> dict[str, float]:
    videos = [video for file in files for video in read_annotations(file).values()]
    known = {video.id for video in videos}
    timed = {video.id: video.duration_seconds for video in videos if video.duration_seconds}
    durations = {ours: timed[theirs] for ours, theirs in match_ids(ids, timed).items()}
    if files and not durations and not match_ids(ids, known):
        raise InputError(
            f"{files[0]}: no id matches the {what}: the annotations have ids like "
            f"{min(known)!r}, and the {what} like {ids[0]!r}"
        )
    if files and len(durations) < len(ids):
        log.warning(
            f"{len(ids) - len(durations):,} of {len(ids):,} videos have no annotated duration"
        )
    return durations

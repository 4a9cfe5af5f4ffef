"""Finds the videos under the paths that a user gives."""

import logging
from pathlib import PurePosixPath

from dvcray.errors import InputError
from dvcray.events import VIDEO_SUFFIXES
from dvcray.features.sources import Sources, list_files
from dvcray.storage import Location

log = logging.getLogger(__name__)

# Whoever put these among videos may expect features, so they are tried, and listed as failed.
_AUDIO_SUFFIXES = (".mp3", ".m4a", ".wav", ".flac", ".aac", ".ogg", ".opus")


def find_videos(sources: Sources) -> dict[str, Location]:
    """Each video's file by id, which is its name without the suffix. In order of id."""
    return {video_id: file for video_id, (file, _) in find_stamped_videos(sources).items()}


def find_stamped_videos(sources: Sources) -> dict[str, tuple[Location, str]]:
    """The same, each with a stamp that changes when the file does."""
    stamps, others = list_files(sources, VIDEO_SUFFIXES + _AUDIO_SUFFIXES, "videos")
    videos: dict[str, tuple[Location, str]] = {}
    for file in sorted(stamps, key=_is_audio):
        video_id = PurePosixPath(file.name).stem
        if video_id not in videos:
            videos[video_id] = file, stamps[file]
        elif _is_audio(file):
            others.append(file)  # A sound track beside its video.
        else:
            raise InputError(
                f"{videos[video_id][0]} and {file} both have the id {video_id!r}; rename one"
            )
    if others:
        log.info(f"Passing over {len(others):,} files that are not videos, such as {others[0]}")
    return dict(sorted(videos.items()))


def _is_audio(file: Location) -> bool:
    return file.name.lower().endswith(_AUDIO_SUFFIXES)

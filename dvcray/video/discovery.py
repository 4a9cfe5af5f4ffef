"""Finds the videos under the paths that a user gives."""

import glob
import logging
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import PurePosixPath

from dvcray.errors import InputError
from dvcray.events import AUDIO_SUFFIXES, VIDEO_SUFFIXES
from dvcray.features.sources import Sources, as_locations, list_files
from dvcray.storage.location import Location

log = logging.getLogger(__name__)

_IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".png",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
    ".ppm",
    ".pgm",
    ".exr",
)

StampedVideos = Mapping[str, tuple[Location, str]]


def find_videos(sources: Sources) -> dict[str, Location]:
    """Finds each video's file, in order of id, which is its name without the suffix."""
    return {video_id: file for video_id, (file, _) in find_stamped_videos(sources).items()}


def find_stamped_videos(sources: Sources) -> dict[str, tuple[Location, str]]:
    """Finds each video's file, with a stamp that changes when the file does."""
    try:
        # Whoever put sound among videos may expect features, so it is tried.
        stamps, others = list_files(sources, VIDEO_SUFFIXES + AUDIO_SUFFIXES, "videos")
    except InputError:
        for folder in filter(Location.is_folder, as_locations(sources)):
            _refuse_frames(_images_without_videos(folder))
        raise
    if all(_is_image(file) or _is_audio(file) for file in stamps):
        _refuse_frames([*stamps, *others])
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
    if len(images := list(filter(_is_image, others))) > len(videos):
        log.info(_advice_on_frames(images))
    return dict(sorted(videos.items()))


def _images_without_videos(folder: Location) -> list[Location]:
    """The folder's images, if no video lies among them."""
    with suppress(InputError):
        images, others = list_files(folder, _IMAGE_SUFFIXES, "images")
        if not any(file.name.lower().endswith(VIDEO_SUFFIXES) for file in others):
            return list(images)
    return []


def _refuse_frames(files: Iterable[Location]) -> None:
    if images := list(filter(_is_image, files)):
        raise InputError(_advice_on_frames(images))


def _advice_on_frames(images: list[Location]) -> str:
    folder, _, name = min(map(str, images)).rpartition("/")
    pattern = f"{glob.escape(folder)}/*{PurePosixPath(name).suffix}"
    command = (
        f"ffmpeg -framerate 30 -pattern_type glob -i {shlex.quote(pattern)} "
        f"-vf 'pad=ceil(iw/2)*2:ceil(ih/2)*2' -pix_fmt yuv420p {shlex.quote(f'{folder}.mp4')}"
    )
    return (
        f"{folder} holds images, such as {name}, which are not videos. If they are a video's "
        "frames, join each folder of them into a video file, and give that. Their names must sort "
        f"in order (009 before 010); put their true rate in place of 30:\n  {command}"
    )


def _is_image(file: Location) -> bool:
    return file.name.lower().endswith(_IMAGE_SUFFIXES)


def _is_audio(file: Location) -> bool:
    return file.name.lower().endswith(AUDIO_SUFFIXES)

"""Folders with a file for each video: subtitles, or whatever `caption --out` wrote."""

import logging
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import PurePosixPath

from dvcray.annotations.languages import without_language
from dvcray.annotations.subsets import Subsets
from dvcray.annotations.subtitles import SUFFIXES, parse_subtitles
from dvcray.annotations.text import read_text
from dvcray.errors import InputError
from dvcray.events import VIDEO_SUFFIXES, AnnotatedVideo, id_of, match_ids
from dvcray.storage.location import Location

log = logging.getLogger(__name__)

_OTHER_SUFFIXES = (".json", ".csv", ".txt")
_ANY_TAG = re.compile(r"\.[A-Za-z]{2,3}$")


def holds_captions(folder: Location) -> bool:
    """Whether it may be a folder of captions. One with Parquet files may be a feature table."""
    files = _visible_files(folder)
    return bool(_ending(files, SUFFIXES)) or (
        bool(_ending(files, _OTHER_SUFFIXES)) and not _ending(files, (".parquet",))
    )


def read_folder(
    folder: Location, read_file: Callable[[Location], Subsets]
) -> dict[str, AnnotatedVideo]:
    """Reads the subtitles under a folder or, if it has none, its JSON, CSV and text captions."""
    files = _visible_files(folder)
    beside = _video_ids(files)
    others = _ending(files, _OTHER_SUFFIXES)
    if subtitles := _ending(files, SUFFIXES):
        named = _one_each((_subtitled_video(file, beside), file) for file in subtitles)
        videos = {
            key: AnnotatedVideo(key, None, parse_subtitles(read_text(file), str(file)))
            for key, file in named.items()
        }
    else:
        # Among videos, a file that is named after none of them is about something else.
        named = _one_each((_stem(f), f) for f in others if not beside or _stem(f) in beside)
        videos = {key: _only_video(key, file, read_file(file)) for key, file in named.items()}
    if not videos:
        raise InputError(
            f"{folder}: this folder has no .srt, .vtt, .json, .csv or .txt file named after a "
            "video; name an annotation file"
        )
    if unread := [f for f in others if not {_stem(f), _stem(f).rpartition(".")[0]} & videos.keys()]:
        log.warning(f"{folder}: passing over {len(unread):,} files, such as {unread[0].name}")
    if bare := beside - match_ids(beside, videos).keys():
        log.warning(f"{folder}: {len(bare):,} videos, such as {min(bare)!r}, have no subtitles")
    return videos


def video_named_by(subtitles: Location) -> str:
    """The id of a single subtitle file's video. A video file beside it settles any doubt."""
    has_doubt = subtitles.is_local and "." in _stem(subtitles)
    folder = Location(str(PurePosixPath(subtitles.uri).parent))
    beside = _video_ids(file for file, _ in folder.children()) if has_doubt else set()
    return _subtitled_video(subtitles, beside)


def _subtitled_video(file: Location, beside: Collection[str]) -> str:
    stem = _stem(file)
    plain = id_of(without_language(stem))
    return next((name for name in (stem, plain, _ANY_TAG.sub("", stem)) if name in beside), plain)


def _one_each(named: Iterable[tuple[str, Location]]) -> dict[str, Location]:
    files: dict[str, Location] = {}
    for name, file in named:
        if (other := files.setdefault(name, file)) != file:
            raise InputError(f"{other} and {file} are both for the video {name!r}; keep one")
    return files


def _only_video(video_id: str, file: Location, subsets: Subsets) -> AnnotatedVideo:
    """Keeps a folder of train.json and val.json from being read as one set."""
    videos = [video for each in subsets.values() for video in each.values()]
    if not videos:
        return AnnotatedVideo(video_id, None, ())
    if videos[1:] or not match_ids([videos[0].id], [video_id]):
        raise InputError(
            f"{file}: in a folder, each file holds only the video that it is named after; name an "
            "annotation file, and not its folder"
        )
    return replace(videos[0], id=video_id)


def _visible_files(folder: Location) -> list[Location]:
    found = folder.children(recursive=True)
    return [file for file, info in found if info.is_file and not file.name.startswith(".")]


def _ending(files: Iterable[Location], suffixes: tuple[str, ...]) -> list[Location]:
    return [file for file in files if file.name.lower().endswith(suffixes)]


def _video_ids(files: Iterable[Location]) -> set[str]:
    return {id_of(file.name) for file in _ending(files, VIDEO_SUFFIXES)}


def _stem(file: Location) -> str:
    return PurePosixPath(file.name).stem

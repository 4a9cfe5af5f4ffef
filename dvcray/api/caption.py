"""`caption`: raw video to timed sentences, in this process."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import quote

from dvcray.api.load import CaptionResult, LoadedModel
from dvcray.api.model_argument import DEFAULT_MODEL, is_config
from dvcray.config.files import Overrides
from dvcray.errors import InputError
from dvcray.events import VIDEO_SUFFIXES, AnnotatedVideo
from dvcray.features.sources import Sources, as_locations
from dvcray.outputs.captions import (
    SUBTITLE_FORMATS,
    captions_file,
    require_format,
    shown_in,
    write_captions,
)
from dvcray.runtime.choices import require_choices
from dvcray.runtime.progress import Progress
from dvcray.storage.location import Location, PathLike
from dvcray.storage.overwriting import OverwriteGuard
from dvcray.tracking.model_source import is_stored_model
from dvcray.video.discovery import find_videos


def caption(
    model: PathLike | Sequence[PathLike] = DEFAULT_MODEL,
    videos: PathLike | Sequence[PathLike] = (),
    *,
    overrides: Overrides = (),
    format: str = "text",
    out: PathLike | None = None,
    overwrite: bool = False,
    device: str = "auto",
    precision: str = "auto",
) -> CaptionResult:
    """Caption video files, or folders of them. With `out`, also write a file for each there.

    The model may be left out, as in `caption("talk.mp4")`. It is then `pretrained`, whose config
    `overrides` change. A file that was edited, or that dvcray did not write, is replaced only with
    `overwrite`. A video that cannot be read is listed in the result, unless none can.
    """
    require_format(format)
    require_choices(device, precision, on_ray=False)
    name, sources = _model_and_videos(model, videos)
    files = find_videos(sources)
    guard = OverwriteGuard([name, *files.values()], overwrite)
    origins = _checked_origins(files, format, out, guard)
    loaded = LoadedModel(name, overrides=overrides, device=device, precision=precision)
    records, written = {}, {}
    with Progress("Captioning", len(files)) as progress:
        for record in loaded.stream(files):
            records[key := record.video_id] = record
            if out is not None and record.is_work:
                written[key] = captions_file(Location.of(out), key, format)
                with guard.writing(written[key], origins[key]):
                    events = tuple(shown_in(format, record.value, loaded.has_wholes))
                    video = AnnotatedVideo(key, None, events, is_model_labelled=True)
                    write_captions(written[key], [video], format)
            progress.advance()
    result = CaptionResult.of({key: records[key] for key in files})
    names = [str(written[key]) for key in files if key in written]
    return replace(result, files=names, has_wholes=loaded.has_wholes)


def _model_and_videos(
    first: PathLike | Sequence[PathLike], videos: Sources
) -> tuple[PathLike, list[Location]]:
    """Tells a model in the first place from a video. What is neither is refused as a model."""
    rest = as_locations(videos)
    if not isinstance(first, str | os.PathLike):
        return DEFAULT_MODEL, [*as_locations(first), *rest]
    if is_stored_model(first) or is_config(first):
        if not rest:
            raise InputError(f"{first}: this is a model; name the videos after it")
        return first, rest
    if not rest or _holds_videos(Location.of(first)):
        return DEFAULT_MODEL, [Location.of(first), *rest]
    return first, rest


def _holds_videos(place: Location) -> bool:
    files = (file for file, _ in place.children(recursive=True)) if place.is_folder() else [place]
    return any(file.name.lower().endswith(VIDEO_SUFFIXES) for file in files)


def _checked_origins(
    files: Mapping[str, Location], format: str, out: PathLike | None, guard: OverwriteGuard
) -> dict[str, str]:
    """Refuses a destination that cannot take the captions, and gives the origin of each file."""
    if out is None:
        if format in SUBTITLE_FORMATS and len(files) > 1:
            raise InputError(f"{format} holds one video, and there are {len(files)}; give --out")
        return {}
    folder = Location.of(out)
    if folder.is_file():
        raise InputError(f"{out}: this is a file, and a folder is needed")
    origins = {video_id: _origin_of(video) for video_id, video in files.items()}
    for video_id, origin in origins.items():
        guard.check(captions_file(folder, video_id, format), origin=origin)
    return origins


def _origin_of(video: Location) -> str:
    """Identifies a video by path and content. If both differ, it is another video of that name."""
    return f"{quote(video.uri)} {video.sampled_checksum()}"

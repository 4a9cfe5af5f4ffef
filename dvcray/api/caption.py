"""`caption`: raw video to timed sentences, in this process."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dvcray.api.model_argument import DEFAULT_MODEL, is_config, is_stored_model, open_captioner
from dvcray.config.files import Overrides
from dvcray.errors import InputError
from dvcray.events import VIDEO_SUFFIXES, Event
from dvcray.features.sources import Sources, as_locations
from dvcray.inference.raw_video import VideoCaptioner
from dvcray.outputs.captions import SUBTITLE_FORMATS, captions_file, require_format, write_captions
from dvcray.runtime.hardware import Hardware
from dvcray.runtime.progress import Progress
from dvcray.storage.location import Location, PathLike
from dvcray.storage.overwriting import OverwriteGuard
from dvcray.video.discovery import find_videos

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CaptionResult:
    events: dict[str, list[Event]]
    """Each video's events, by its id."""
    failed: dict[str, str]
    """The reason, by path."""
    files: list[str]
    """The files that were written to `out`."""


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
    hardware = Hardware.choose(device, precision)
    name, sources = _model_and_videos(model, videos)
    files = find_videos(sources)
    guard = OverwriteGuard([name, *files.values()], overwrite)
    _check_destination(files, format, out, guard)
    events, failed, written = {}, {}, {}
    with open_captioner(name, overrides) as trained:
        captioner = VideoCaptioner(trained, hardware)
        log.info(f"Device: {hardware}")
        with Progress("Captioning", len(files)) as progress:
            for video in captioner.caption(files):
                key = video.video_id
                if video.failure:
                    failed[str(files[key])] = video.failure.reason
                else:
                    events[key] = list(video.events)
                    if out is not None:
                        written[key] = captions_file(Location.of(out), key, format)
                        with guard.writing(written[key]):
                            write_captions(Location.of(out), key, events[key], format)
                progress.advance()
    if not events:
        raise InputError("\n".join(f"{path}: {reason}" for path, reason in failed.items()))
    in_order = {key: events[key] for key in files if key in events}
    return CaptionResult(in_order, failed, [str(written[key]) for key in files if key in written])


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


def _check_destination(
    files: Mapping[str, Location], format: str, out: PathLike | None, guard: OverwriteGuard
) -> None:
    if out is None:
        if format in SUBTITLE_FORMATS and len(files) > 1:
            raise InputError(f"{format} holds one video, and there are {len(files)}; give --out")
        return
    folder = Location.of(out)
    if folder.is_file():
        raise InputError(f"{out}: this is a file, and a folder is needed")
    guard.check(*(captions_file(folder, video_id, format) for video_id in files))

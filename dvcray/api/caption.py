"""`caption`: raw video to timed sentences, in this process."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dvcray.errors import InputError
from dvcray.events import Event
from dvcray.inference.raw_video import VideoCaptioner
from dvcray.models.folder import load_model
from dvcray.outputs.captions import SUBTITLE_FORMATS, captions_file, require_format, write_captions
from dvcray.runtime.hardware import Hardware
from dvcray.runtime.progress import Progress
from dvcray.storage.location import Location, PathLike
from dvcray.tracking.model_source import model_folder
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
    model: PathLike,
    videos: PathLike | Sequence[PathLike],
    *,
    format: str = "text",
    out: PathLike | None = None,
    overwrite: bool = False,
    device: str = "auto",
    precision: str = "auto",
) -> CaptionResult:
    """Caption video files, or folders of them. With `out`, also write a file for each there.

    A file beside its own video may be somebody's subtitles, so only `overwrite` replaces it.
    A video that cannot be read is listed in the result, unless none can: that is an error.
    """
    require_format(format)
    hardware = Hardware.choose(device, precision)
    with model_folder(model) as folder:
        trained = load_model(folder)
        files = find_videos(videos)
        _check_destination(files, format, out, overwrite)
        captioner = VideoCaptioner(trained, hardware)
    log.info(f"Device: {hardware}")

    result = CaptionResult({}, {}, [])
    with Progress("Captioning", len(files)) as progress:
        for video_id, file in files.items():
            try:
                events = result.events[video_id] = captioner.caption(video_id, file)
            except InputError as error:
                result.failed[str(file)] = str(error).removeprefix(f"{file}: ")
            else:
                if out is not None:
                    written = write_captions(Location.of(out), video_id, events, format)
                    result.files.append(str(written))
            progress.advance()
    if not result.events:
        raise InputError("\n".join(f"{path}: {reason}" for path, reason in result.failed.items()))
    return result


def _check_destination(
    files: Mapping[str, Location], format: str, out: PathLike | None, overwrite: bool
) -> None:
    if out is None:
        if format in SUBTITLE_FORMATS and len(files) > 1:
            raise InputError(f"{format} holds one video, and there are {len(files)}; give --out")
        return
    folder = Location.of(out)
    if folder.is_file():
        raise InputError(f"{out}: this is a file, and a folder is needed")
    for video_id, video in files.items():
        file = captions_file(folder, video_id, format)
        if not overwrite and folder / video.name == video and file.is_file():
            raise InputError(f"{file} is already beside its video; --overwrite replaces it")

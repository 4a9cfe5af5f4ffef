"""Turns videos into a feature table, doing only what is new or changed."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import get_args

from dvcray.errors import InputError
from dvcray.features.result import TableUpdate
from dvcray.features.sources import Sources
from dvcray.features.spec import DEFAULT_BACKBONE, FeatureSpec, require_fps
from dvcray.features.table_writer import TableWriter
from dvcray.runtime.hub import absolute_name, folder_revision
from dvcray.storage.location import Location, PathLike
from dvcray.video.decoder import DEADLINE_SECONDS
from dvcray.video.discovery import find_stamped_videos

log = logging.getLogger(__name__)

MIN_IMAGE_SIZE, MAX_IMAGE_SIZE = 16, 1024


def extract(
    sources: Sources,
    out: PathLike,
    *,
    backbone: PathLike = DEFAULT_BACKBONE,
    fps: float = 1.0,
    image_size: int | None = None,
    limit: int | None = None,
    max_failed: int = 0,
    device: str = "auto",
    workers: int | None = None,
    precision: str = "auto",
    gpus_per_worker: float = 1.0,
    deadline_seconds: float = DEADLINE_SECONDS,
) -> TableUpdate:
    """Add the new and changed videos among the files and folders in `sources` to the table `out`.

    `backbone` is a transformers image model's name or folder, and `image_size` replaces its own
    input size. `limit` takes the first videos in order of id. A video that cannot be decoded, or
    whose decoder makes no progress for `deadline_seconds`, is listed in the result and the rest are
    kept; the result's `too_many_failed` compares their number with `max_failed`.
    """
    _require_sound_options(fps, image_size, limit, gpus_per_worker)
    name = absolute_name(str(backbone))
    videos = dict(list(find_stamped_videos(sources).items())[:limit])
    with TableWriter(Location.of(out)) as writer:
        due = {
            key: file for key, (file, stamp) in videos.items() if not writer.is_current(key, stamp)
        }
        for key, file in due.items():
            writer.require_no_namesake(key, str(file))
        skipped = len(videos) - len(due)
        if not due and _is_plainly_the_same(writer.spec, name, fps, image_size):
            return TableUpdate(0, skipped, (), max_failed)

        # Imported late: torch, transformers and Ray take seconds, which a finished job is spared.
        from dvcray.runtime.hardware import DeviceChoice, Hardware, require_choice
        from dvcray.video.backbone import Backbone

        require_choice("device", device, get_args(DeviceChoice))
        # Loading it here finds a bad backbone before Ray starts, and downloads a good one once.
        log.info(f"Loading {name}")
        pinned = _pinned_revision(writer.spec, name)
        trial = Backbone(name, Hardware.choose("cpu", precision), pinned, image_size)
        stream, framing = trial.stream_spec(float(fps)), trial.framing
        del trial
        writer.use_spec(FeatureSpec((stream,)))
        if not due:
            return TableUpdate(0, skipped, (), max_failed)

        from dvcray.distributed.extraction import Extraction

        extraction = Extraction(device, workers, precision, gpus_per_worker, deadline_seconds)
        failed = extraction.add(writer, {key: videos[key] for key in due}, stream, framing)
    return TableUpdate(len(due) - len(failed), skipped, failed, max_failed)


def _require_sound_options(
    fps: float, image_size: int | None, limit: int | None, gpus_per_worker: float
) -> None:
    require_fps(fps)
    if image_size is not None and not MIN_IMAGE_SIZE <= image_size <= MAX_IMAGE_SIZE:
        raise InputError(
            f"the image size must be from {MIN_IMAGE_SIZE} to {MAX_IMAGE_SIZE}, not {image_size}"
        )
    if limit is not None and limit < 1:
        raise InputError(f"the limit must be at least 1, not {limit}")
    if not 0 < gpus_per_worker <= 1:
        raise InputError(f"GPUs per worker must be above 0 and at most 1, not {gpus_per_worker:g}")


def _pinned_revision(spec: FeatureSpec | None, backbone: str) -> str | None:
    """A table goes on with the weights that it began with, even if the hub has newer ones."""
    return spec.streams[0].revision if spec and spec.streams[0].backbone == backbone else None


def _is_plainly_the_same(
    spec: FeatureSpec | None, backbone: str, fps: float, image_size: int | None
) -> bool:
    """Whether the table has the features asked for, as far as shows without loading a model."""
    if spec is None:
        return False
    [stream, *_] = spec.streams
    is_folder = Path(backbone).is_dir()
    revision = folder_revision(Path(backbone)) if is_folder else _pinned_revision(spec, backbone)
    asked = replace(stream, backbone=backbone, revision=revision, fps=fps, image_size=image_size)
    return not asked.differences(stream)

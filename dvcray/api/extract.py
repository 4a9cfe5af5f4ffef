"""Turns videos into a feature table, doing only what is new or changed."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dvcray.distributed import forking
from dvcray.errors import InputError
from dvcray.features.merging import require_stream_name
from dvcray.features.naming import named_as_in, record_moves
from dvcray.features.pruning import folders_to_prune, prune_deleted
from dvcray.features.result import Failure, TableUpdate
from dvcray.features.sources import Sources
from dvcray.features.spec import (
    DEFAULT_BACKBONE,
    DEFAULT_STREAM,
    SPEECH_STREAM,
    FeatureSpec,
    StreamSpec,
    require_fps,
)
from dvcray.features.table_writer import TableWriter
from dvcray.runtime.choices import require_choices
from dvcray.runtime.hub import absolute_name, folder_revision
from dvcray.speech.spec import IMPORTED, file_stamp_in, stream_stamp, text_encoder_for
from dvcray.storage.location import Location, PathLike
from dvcray.video.decoder import DEADLINE_SECONDS
from dvcray.video.discovery import StampedVideos, find_stamped_videos
from dvcray.video.sampling import Framing

log = logging.getLogger(__name__)

MIN_IMAGE_SIZE, MAX_IMAGE_SIZE = 16, 1024
NO_BACKBONE = "none"
_DEFAULT_FRAMES = StreamSpec(DEFAULT_STREAM, 1, 1.0, DEFAULT_BACKBONE)


class _Job(NamedTuple):
    """One stream, and the videos that lack it."""

    stream: StreamSpec
    framing: Framing | None
    videos: StampedVideos


@forking.stopped_if_unused()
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
    stream: str = DEFAULT_STREAM,
    speech: PathLike | None = None,
    text_encoder: PathLike | None = None,
    keyframes: bool = False,
    prune: bool = False,
) -> TableUpdate:
    """Add the new and changed videos among the files and folders in `sources` to the table `out`.

    `backbone` is a transformers image or video model's name or folder, and `image_size` replaces
    its own input size. Another `stream` name puts them beside the table's features. `speech` names
    a Whisper model, whose sentences `text_encoder` embeds. With it, a `backbone` of "none" makes
    speech alone, and the default stands for the table's own features. `keyframes` moves a sample
    to a keyframe that lies within its step, which is far cheaper to decode.

    `limit` takes the first videos in order of id. A video that cannot be decoded, or
    whose decoder makes no progress for `deadline_seconds`, is listed in the result and the rest are
    kept; the result's `too_many_failed` compares their number with `max_failed`.

    `prune` drops the videos that were in the folders among `sources`, and whose files are gone.
    """
    _require_sound_options(fps, image_size, limit, gpus_per_worker)
    require_choices(device, precision)
    require_stream_name(stream)
    frames = StreamSpec(
        stream,
        1,
        float(fps),
        absolute_name(str(backbone)),
        image_size=image_size,
        keyframes=keyframes,
    )
    if stream == SPEECH_STREAM:
        raise InputError(f"the stream {stream!r} is what --speech makes; choose another name")
    if speech is None and (text_encoder or frames.backbone == NO_BACKBONE):
        raise InputError(f"--text-encoder and --backbone {NO_BACKBONE} go with --speech")
    folders = folders_to_prune(sources) if prune else []
    videos = find_stamped_videos(sources)
    with TableWriter(Location.of(out)) as writer, ExitStack() as kept:
        if table := writer.table:
            adds_stream = bool(speech) or stream != DEFAULT_STREAM or table.spec.has_masks
            videos = named_as_in(table, videos, any_spelling=adds_stream)
            record_moves(writer, videos)
        found, videos = videos, dict(list(videos.items())[:limit])
        jobs = [_frames_job(writer, videos, frames, speech is not None, precision)]
        if speech is not None:
            jobs.append(_speech_job(writer, videos, absolute_name(str(speech)), text_encoder))
        due = [job for job in jobs if job and job.videos]
        _warn_of_stale_streams(writer, videos, due)
        pruned = prune_deleted(writer, folders, found) if prune else None
        failed: dict[str, Failure] = {}
        for job in due:
            # Imported late: torch and Ray take seconds, which a finished job is spared.
            from dvcray.distributed import extraction, session

            writer.use_spec(FeatureSpec((job.stream,)))
            kept.enter_context(session.ray_session())
            options = device, workers, precision, gpus_per_worker, deadline_seconds
            if left := {k: each for k, each in job.videos.items() if str(each[0]) not in failed}:
                failures = extraction.Extraction(*options).add(
                    writer, left, job.stream, job.framing
                )
                failed |= {failure.path: failure for failure in failures}
    num_due = len({key for job in due for key in job.videos})
    failures = tuple(sorted(failed.values()))
    return TableUpdate(num_due - len(failed), len(videos) - num_due, failures, max_failed, pruned)


def _frames_job(
    writer: TableWriter, videos: StampedVideos, asked: StreamSpec, with_speech: bool, precision: str
) -> _Job | None:
    if asked.backbone == NO_BACKBONE:
        return None
    table = writer.spec
    own = next((each for each in table.streams if not each.is_speech), None) if table else None
    if with_speech and own and asked == _DEFAULT_FRAMES:
        if not own.backbone:
            return None
        asked = replace(own, fps=own.fps or 1.0)
        videos = {key: each for key, each in videos.items() if not writer.has_imported(key)}
    elif own and table and asked.name == DEFAULT_STREAM and not table.get(DEFAULT_STREAM):
        raise InputError(
            f"these features are of another kind than the table's, {table}; --stream NAME adds "
            "them beside those"
        )
    due = _due(writer, videos, asked)
    known, name = table.get(asked.name) if table else None, str(asked.backbone)
    # A table goes on with the weights that it began with, even if the hub has newer ones.
    pinned = known.revision if known and known.backbone == name else None
    if not due and (not videos or _is_plainly_the_same(known, asked, pinned)):
        return None
    if due:
        forking.preload("dvcray.distributed.extract_job", *forking.FOR_PRETRAINED)

    from dvcray.runtime.hardware import Hardware
    from dvcray.video.backbone import Backbone

    # Loading it here finds a bad backbone before Ray starts, and downloads a good one once.
    log.info(f"Loading {name}")
    trial = Backbone(name, Hardware.choose("cpu", precision), pinned, asked.image_size)
    if asked.keyframes and trial.framing.num_frames > 1:
        raise InputError(f"--keyframes: {name} reads clips, whose frames must be evenly spread")
    stream = trial.stream_spec(asked.fps or 1.0)
    stream = replace(stream, name=asked.name, keyframes=asked.keyframes)
    if table and known:
        try:
            FeatureSpec((stream,)).require_within(table, str(writer.location))
        except InputError as error:
            raise InputError(f"{error}; --stream NAME adds that beside them") from None
    return _Job(stream, trial.framing, due)


def _speech_job(
    writer: TableWriter, videos: StampedVideos, transcriber: str, text_encoder: PathLike | None
) -> _Job | None:
    stamps = {key: writer.stamps(key).get(SPEECH_STREAM, "") for key in videos}
    heard = {key: videos[key] for key in videos if file_stamp_in(stamps[key]) != IMPORTED}
    if num_imported := len(videos) - len(heard):
        log.info(f"{num_imported:,} videos keep the transcripts that were imported for them")
    due = _due(writer, heard, StreamSpec(SPEECH_STREAM, 1, transcriber=transcriber))
    if not due and text_encoder is None:
        return None

    from dvcray.speech.listener import speech_stream

    log.info(f"Loading {transcriber}")
    stream = speech_stream(transcriber, *text_encoder_for(writer.spec, text_encoder))
    if writer.spec and writer.spec.speech:
        FeatureSpec((stream,)).require_within(writer.spec, str(writer.location))
    return _Job(stream, None, due)


def _due(writer: TableWriter, videos: StampedVideos, stream: StreamSpec) -> StampedVideos:
    due = {
        key: (file, stamp)
        for key, (file, stamp) in videos.items()
        if writer.stamps(key).get(stream.name) != stream_stamp(stamp, stream.transcriber)
    }
    for key, (file, _) in due.items():
        writer.require_no_namesake(key, str(file), [stream.name])
    return due


def _warn_of_stale_streams(
    writer: TableWriter, videos: StampedVideos, jobs: Sequence[_Job]
) -> None:
    """Names the streams of a changed video that were made from its old file, and stay so."""
    names, stale = {job.stream.name for job in jobs}, defaultdict(list)
    for key, (_, stamp) in videos.items():
        files = {name: file_stamp_in(each) for name, each in writer.stamps(key).items()}
        old = {files[name] for name in names & files.keys()} - {stamp, IMPORTED}
        for name in (name for name in files.keys() - names if files[name] in old):
            stale[name].append(key)
    for name, ids in stale.items():
        log.warning(
            f"{len(ids):,} videos, such as {ids[0]!r}, have changed since their stream {name!r} "
            "was made; extract that again too"
        )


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


def _is_plainly_the_same(known: StreamSpec | None, asked: StreamSpec, pinned: str | None) -> bool:
    """Whether the table has the features asked for, as far as shows without loading a model."""
    folder = Path(str(asked.backbone))
    revision = folder_revision(folder) if folder.is_dir() else pinned
    return known is not None and not replace(
        asked, width=known.width, revision=revision
    ).differences(known)

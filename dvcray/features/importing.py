"""Builds a feature table from features that were computed elsewhere."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from dvcray.annotations.files import read_annotations
from dvcray.errors import InputError
from dvcray.events import match_ids
from dvcray.features.arrays import SUFFIXES, ArrayReader, StoredArray
from dvcray.features.layouts import StreamLayout, group_by_video
from dvcray.features.record import Stream, VideoFeatures
from dvcray.features.result import Failure, TableUpdate, UnusableFile
from dvcray.features.sources import Sources, as_locations, list_files
from dvcray.features.spec import FeatureSpec, StreamSpec, require_fps
from dvcray.features.writer import TableWriter
from dvcray.pretrained import absolute_name
from dvcray.progress import Progress
from dvcray.storage import Location, PathLike

log = logging.getLogger(__name__)

_VOTES_ON_WIDTH = 9
_DURATION_TOLERANCE = 1.5

VideoArrays = Mapping[str, StoredArray]


def import_features(
    sources: Sources,
    out: PathLike,
    *,
    fps: float | None = None,
    backbone: str | None = None,
    annotations: Sources = (),
    max_failed: int = 0,
) -> TableUpdate:
    """Add the new and changed videos in .npy, .npz and HDF5 files or folders to the table `out`.

    A video's duration comes from `annotations`, or else from its rows and `fps`. `backbone` names
    the image model that made the features, so that a model trained on them can caption raw video.
    """
    if fps is not None:
        require_fps(fps)
    with ArrayReader() as reader, TableWriter(Location.of(out)) as writer:
        arrays, failed = _find_arrays(sources, reader)
        if not arrays:
            return TableUpdate(0, 0, tuple(failed), max_failed)
        layout, videos = group_by_video(arrays)
        if fps is not None:
            layout = [each if each.is_audio else replace(each, fps=fps) for each in layout]
        elif layout[0].fps is None and not annotations:
            raise InputError(
                f"{arrays[0].file}: arrays do not say how long their videos are; give --fps (rows "
                "a second), or --annotations with the durations"
            )
        if backbone and len(layout) > 1:
            names = ", ".join(stream.name for stream in layout)
            raise InputError(f"--backbone names one image model, but the streams are {names}")
        durations = _annotated_durations(annotations, list(videos))
        spec = _spec_of(layout, list(videos.values()), backbone, reader)
        log.info(f"Importing {len(videos):,} videos: {spec}")

        written = skipped = 0
        off_rate = []
        with Progress("Importing", len(videos)) as progress:
            for video_id, streams in videos.items():
                duration = durations.get(video_id)
                stamp = " ".join([*(array.stamp for array in streams.values()), str(duration)])
                try:
                    if writer.is_current(video_id, stamp):
                        writer.use_spec(spec)
                        skipped += 1
                        continue
                    video = _load_video(video_id, streams, duration, spec, reader)
                except UnusableFile as error:
                    failed.append(error.failure)
                    continue
                finally:
                    progress.advance()
                writer.use_spec(spec)
                writer.require_no_namesake(video_id, video.source)
                is_news = writer.add(video, stamp)
                written, skipped = written + is_news, skipped + (not is_news)
                if _is_off_rate(video, spec.streams[0]):
                    off_rate.append(video_id)
    if off_rate:
        log.warning(
            f"{len(off_rate):,} videos, such as {off_rate[0]}, have far more or fewer rows than "
            f"their annotated durations need at {spec.streams[0].fps:.4g} a second; check --fps"
        )
    return TableUpdate(written, skipped, tuple(sorted(failed)), max_failed)


def _find_arrays(sources: Sources, reader: ArrayReader) -> tuple[list[StoredArray], list[Failure]]:
    stamps, others = list_files(sources, SUFFIXES, "feature files")
    if others:
        log.info(f"Passing over {len(others):,} other files, such as {others[0]}")
    arrays, failed = [], []
    for file, stamp in stamps.items():
        if not file.name.lower().endswith(SUFFIXES):
            raise InputError(f"{file}: features are read from {', '.join(SUFFIXES)} files only")
        try:
            arrays += reader.arrays_in(file, stamp)
        except UnusableFile as error:
            failed.append(error.failure)
    return arrays, failed


def _annotated_durations(annotations: Sources, ids: Sequence[str]) -> dict[str, float]:
    files = as_locations(annotations)
    videos = [video for file in files for video in read_annotations(file).values()]
    known = {video.id for video in videos}
    timed = {video.id: video.duration_seconds for video in videos if video.duration_seconds}
    durations = {ours: timed[theirs] for ours, theirs in match_ids(ids, timed).items()}
    if files and not durations and not match_ids(ids, known):
        raise InputError(
            f"{files[0]}: no id matches the features: the annotations have ids like "
            f"{min(known)!r}, and the features like {ids[0]!r}"
        )
    if files and len(durations) < len(ids):
        log.warning(
            f"{len(ids) - len(durations):,} of {len(ids):,} videos have no annotated duration"
        )
    return durations


def _spec_of(
    layout: Sequence[StreamLayout],
    videos: Sequence[VideoArrays],
    backbone: str | None,
    reader: ArrayReader,
) -> FeatureSpec:
    """A stream's width is the commonest of the first few, so one odd file fails alone."""

    def width_of(array: StoredArray) -> int | None:
        try:
            return int(reader.load(array).shape[1])
        except UnusableFile:
            return None

    streams = []
    for stream in layout:
        widths = (width_of(video[stream.name]) for video in videos if stream.name in video)
        votes = Counter(islice(filter(None, widths), _VOTES_ON_WIDTH))
        # With no readable array, every video is about to fail for its own reason.
        width = max(votes, key=votes.__getitem__, default=1)
        streams.append(
            StreamSpec(stream.name, width, stream.fps, backbone and absolute_name(backbone))
        )
    return FeatureSpec(tuple(streams))


def _load_video(
    video_id: str,
    arrays: VideoArrays,
    duration_seconds: float | None,
    spec: FeatureSpec,
    reader: ArrayReader,
) -> VideoFeatures:
    source = str(arrays.get(spec.names[0]) or next(iter(arrays.values())))
    if missing := [name for name in spec.names if name not in arrays]:
        raise UnusableFile(source, f"the other videos have {', '.join(missing)} features too")
    streams = {}
    for stream in spec.streams:
        features = reader.load(arrays[stream.name])
        num_rows, width = features.shape
        if width != stream.width:
            raise UnusableFile(
                str(arrays[stream.name]), f"it is {width} wide, and the others are {stream.width}"
            )
        if duration_seconds is None:
            if stream.fps is None:
                raise UnusableFile(source, "its duration is not in the annotations; give --fps")
            duration_seconds = num_rows / stream.fps
        # Models take the rows to span the whole video, so their times do.
        times = (np.arange(num_rows) + 0.5) * (duration_seconds / num_rows)
        streams[stream.name] = Stream(features, times.astype(np.float32))
    assert duration_seconds is not None
    return VideoFeatures(video_id, duration_seconds, source, streams)


def _is_off_rate(video: VideoFeatures, stream: StreamSpec) -> bool:
    if stream.fps is None:
        return False
    counts = len(video.streams[stream.name].features), video.duration_seconds * stream.fps
    return max(counts) > _DURATION_TOLERANCE * min(counts) + 2

"""Builds a feature table from features that were computed elsewhere."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from dvcray.annotations.durations import annotated_durations
from dvcray.errors import InputError
from dvcray.events import match_ids
from dvcray.features.arrays import SUFFIXES, ArrayReader, StoredArray
from dvcray.features.layouts import StreamLayout, VideoArrays, group_by_video, side_file_names
from dvcray.features.loading import load_video, spec_of
from dvcray.features.naming import require_no_namesake
from dvcray.features.record import VideoFeatures
from dvcray.features.result import Failure, TableUpdate, UnusableFile
from dvcray.features.sources import Sources, as_locations, list_files, stamp_of
from dvcray.features.spec import StreamSpec, require_fps
from dvcray.features.table_writer import TableWriter
from dvcray.runtime.hub import absolute_name
from dvcray.runtime.progress import Progress
from dvcray.storage.location import Location, PathLike

log = logging.getLogger(__name__)

_DURATION_TOLERANCE = 1.5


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

    A video's duration comes from `annotations`, or the timestamps saved beside its features, or
    else its rows and `fps`. `backbone` names the image model that made the features, so that a
    model trained on them can caption raw video.
    """
    if fps is not None:
        require_fps(fps)
    with ArrayReader() as reader:
        arrays, failed = _find_arrays(sources, reader)
        if not arrays:
            return TableUpdate(0, 0, tuple(failed), max_failed)
        layout, videos = group_by_video(arrays)
        if fps is not None:
            layout = [each if each.is_audio else replace(each, fps=fps) for each in layout]
        if backbone and len(layout) > 1:
            names = ", ".join(stream.name for stream in layout)
            raise InputError(f"--backbone names one image model, but the streams are {names}")
        if not (annotations or _tell_durations(layout, videos.values())):
            raise InputError(
                f"{arrays[0].file}: arrays do not say how long their videos are; give --fps (rows "
                "a second), or --annotations with the durations"
            )
        durations = annotated_durations(as_locations(annotations), list(videos), "features")
        spec = spec_of(layout, videos.values(), backbone and absolute_name(backbone), reader)
        log.info(f"Importing {len(videos):,} videos: {spec}")

        written = skipped = 0
        off_rate = []
        with (
            TableWriter(Location.of(out)) as writer,
            Progress("Importing", len(videos)) as progress,
        ):
            # No spreadsheet has dropped zeros from a file's name, so 1 and 01 are two videos.
            known = match_ids((key for key in videos if not key.isdecimal()), writer.ids)
            for own_id, stored in videos.items():
                progress.advance()
                video_id, duration = known.get(own_id, own_id), durations.get(own_id)
                stamp = " ".join([*stored.stamps, str(duration)])
                if all(writer.stamps(video_id).get(name) == stamp for name in spec.names):
                    writer.use_spec(spec)
                    skipped += 1
                    continue
                try:
                    video = load_video(video_id, stored, duration, layout, spec, reader)
                except UnusableFile as error:
                    failed.append(error.failure)
                    continue
                writer.use_spec(spec)
                require_no_namesake(writer, video_id, video.source, spec.names)
                is_news = writer.add(video, stamp)
                written, skipped = written + is_news, skipped + (not is_news)
                if _is_off_rate(video, spec.streams[0]):
                    off_rate.append(video_id)
    if off_rate:
        log.warning(
            f"{len(off_rate):,} videos, such as {off_rate[0]}, have far more or fewer rows than "
            f"their durations need at {spec.streams[0].fps:.4g} a second; check --fps"
        )
    return TableUpdate(written, skipped, tuple(sorted(failed)), max_failed)


def _find_arrays(sources: Sources, reader: ArrayReader) -> tuple[list[StoredArray], list[Failure]]:
    stamps, others = list_files(sources, SUFFIXES, "feature files")
    if others:
        log.info(f"Passing over {len(others):,} other files, such as {others[0]}")
    arrays, failed = [], []
    for file, stamp in _with_side_files(stamps, sources).items():
        if file.suffix not in SUFFIXES:
            raise InputError(f"{file}: features are read from {', '.join(SUFFIXES)} files only")
        try:
            arrays += reader.arrays_in(file, stamp)
        except UnusableFile as error:
            failed.append(error.failure)
    return arrays, failed


def _tell_durations(layout: Sequence[StreamLayout], videos: Collection[VideoArrays]) -> bool:
    return any(
        stream.fps or video.timestamps or (stream.has_row_per_frame and video.frame_rates)
        for stream in layout
        for video in videos
    )


def _with_side_files(stamps: dict[Location, str], sources: Sources) -> dict[Location, str]:
    """Adds the times that lie beside files given by name, as `*_resnet.npy` gives them."""
    named: dict[str, set[str]] = defaultdict(set)
    for file in stamps.keys() & as_locations(sources):
        folder, _, name = file.uri.rpartition("/")
        named[folder or "/"].update(side_file_names(name))
    return stamps | {
        file: stamp_of(info)
        for folder, sides in sorted(named.items())
        if sides
        for file, info in Location(folder).children()
        if file.name in sides
    }


def _is_off_rate(video: VideoFeatures, stream: StreamSpec) -> bool:
    if stream.fps is None:
        return False
    counts = len(video.streams[stream.name].features), video.duration_seconds * stream.fps
    return max(counts) > _DURATION_TOLERANCE * min(counts) + 2

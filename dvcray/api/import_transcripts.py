"""Adds speech that was transcribed elsewhere to a feature table."""

import logging
from collections.abc import Mapping, Sequence

from dvcray.annotations.durations import annotated_durations
from dvcray.errors import InputError
from dvcray.events import Event, located, match_ids, path_of
from dvcray.features.merging import text_encoder_for
from dvcray.features.record import VideoFeatures
from dvcray.features.result import Failure, TableUpdate
from dvcray.features.sources import Sources, as_locations, stamp_of
from dvcray.features.spec import SPEECH_STREAM, FeatureSpec
from dvcray.features.staleness import IMPORTED, transcript_in, transcript_stamp
from dvcray.features.table_writer import TableWriter
from dvcray.runtime.progress import Progress
from dvcray.speech.transcripts import (
    MAX_BYTES,
    are_twins,
    find_transcripts,
    read_newest,
    video_path_of,
)
from dvcray.storage.location import Location, PathLike

log = logging.getLogger(__name__)

_SLACK_SECONDS = 5.0


def import_transcripts(
    sources: Sources,
    out: PathLike,
    *,
    annotations: Sources = (),
    text_encoder: PathLike | None = None,
    max_failed: int = 0,
) -> TableUpdate:
    """Add the new and changed subtitles and Whisper .json files to the table `out`, as speech.

    A video's duration comes from the table's other streams, or `annotations`, or else its last
    sentence. `text_encoder` embeds the sentences; by default it is the table's own, or MiniLM.
    """
    files = find_transcripts(sources)
    durations = annotated_durations(as_locations(annotations), list(files), "transcripts")
    failed, overlong, written = [], [], 0
    with TableWriter(Location.of(out)) as writer:
        name, revision = text_encoder_for(writer.spec, text_encoder)
        ids = {key: key for key in files} | _rows_of(files, writer)
        has_others = writer.spec and writer.spec.names != [SPEECH_STREAM]
        if has_others and (new := [key for key in files if ids[key] not in writer.ids]):
            log.warning(f"{len(new):,} videos, such as {new[0]!r}, will have speech alone in {out}")
        stamps = {key: transcript_stamp(files[key], durations.get(key)) for key in files}
        due = [key for key in files if writer.stamps(ids[key]).get(SPEECH_STREAM) != stamps[key]]
        for key in due:
            _require_no_namesake(writer, ids[key], next(iter(files[key])))
        if not due and text_encoder is None:
            return TableUpdate(0, len(files), (), max_failed)

        # Imported late: torch and transformers take seconds, which a finished job is spared.
        from dvcray.speech.embedder import SentenceEmbedder

        embedder = SentenceEmbedder(name, revision)
        writer.use_spec(FeatureSpec((embedder.spec,)))
        log.info(f"Importing {len(due):,} transcripts: {embedder.spec}")
        with Progress("Importing", len(due)) as progress:
            for key in due:
                progress.advance()
                file, video_id = next(iter(files[key])), ids[key]
                # What was measured on the video outranks what a transcript suggests.
                old = writer.row(video_id) if writer.stamps(video_id) else None
                old = None if old and old.is_transcript else old
                try:
                    file, sentences = read_newest([*files[key]])
                    duration = (
                        old.duration_seconds if old else durations.get(key) or _last_end(sentences)
                    )
                except InputError as error:
                    failed.append(Failure(str(file), str(error).removeprefix(f"{file}: ")))
                    continue
                if sentences and sentences[-1].start_seconds > duration + _SLACK_SECONDS:
                    overlong.append(key)
                streams = {SPEECH_STREAM: embedder.stream_of(sentences)}
                written += writer.add(
                    VideoFeatures(video_id, duration, old.source if old else str(file), streams),
                    stamps[key],
                )
    if overlong:
        log.warning(
            f"{len(overlong):,} transcripts, such as {overlong[0]!r}, outlast their videos; "
            "they may be of another cut"
        )
    return TableUpdate(written, len(files) - written - len(failed), tuple(failed), max_failed)


def _rows_of(files: Mapping[str, Mapping[Location, str]], writer: TableWriter) -> dict[str, str]:
    """Finds the transcripts' videos in the table. Folders count only among namesakes."""
    if not (table := writer.table):
        return {}
    shared = {path_of(key)[-1] for key in (*files, *writer.ids) if "/" in key}
    keys = [
        located(key, video_path_of(next(iter(twins)))) if path_of(key)[-1] in shared else key
        for key, twins in files.items()
    ]

    def file_of(row: str) -> str:
        transcript = transcript_in(writer.stamps(row).get(SPEECH_STREAM, ""))
        folders = path_of(transcript)[:-1] if transcript else ()
        return table.file_of(row) or ("/".join((*folders, path_of(row)[-1])) if folders else "")

    return match_ids(keys, writer.ids, file_of)


def _require_no_namesake(writer: TableWriter, video_id: str, file: Location) -> None:
    """Refuses to replace the speech of another transcript, unless that one is gone or is a copy."""
    stamp = writer.stamps(video_id).get(SPEECH_STREAM, "")
    if not stamp.startswith(IMPORTED):
        return
    if not (old := transcript_in(stamp)):
        # The stamps of release 0.2.0 name no file.
        if not (row := writer.row(video_id)).is_transcript:
            if stamp.split()[1] != stamp_of(file.info()):
                log.warning(f"{file} replaces an earlier transcript of {video_id!r}")
            return
        old = Location(row.source)
    if are_twins(old, file):
        return
    if not old.is_file():
        if stamp_of(file.info()) not in stamp:
            log.warning(f"{file} replaces the speech of {old}, which is gone")
    elif old.read_bytes(MAX_BYTES) != file.read_bytes(MAX_BYTES):
        raise InputError(
            f"{old} and {file} are both for the video {video_id!r}, and {writer.location} holds "
            "the first. If they are of two videos, import both in one command; to replace "
            "the first, delete it"
        )


def _last_end(sentences: Sequence[Event]) -> float:
    if not (end := max((each.end_seconds for each in sentences), default=0)):
        raise InputError("nothing is said, so its duration is unknown; give --annotations")
    return end

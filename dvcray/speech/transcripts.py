"""Reads transcripts: subtitles, and the JSON of Whisper, whisper.cpp or transformers."""

import logging
import math
from collections.abc import Iterator, Sequence
from typing import Any

from dvcray.annotations import subtitles
from dvcray.annotations.folders import video_named_by
from dvcray.annotations.text import decode
from dvcray.errors import InputError
from dvcray.events import AUDIO_SUFFIXES, Event, VideoPath, distinct_ids, path_of, spans_of
from dvcray.features.sources import Sources, list_files
from dvcray.speech.sentences import sentences_of
from dvcray.speech.speakers import cues_by_speaker
from dvcray.storage.json_files import parse_json
from dvcray.storage.location import Location

log = logging.getLogger(__name__)

SUFFIXES = (*subtitles.SUFFIXES, ".json")
MAX_BYTES = 2**26
MAX_SECONDS = 24 * 3600
_SECONDS_PER_LETTER = 1 / 15
_ROUNDING_SECONDS = 0.05


def find_transcripts(sources: Sources) -> dict[str, dict[Location, str]]:
    """Gives each video's files with their stamps, by id. Whisper writes several formats at once."""
    stamps, _ = list_files(sources, SUFFIXES, "transcripts")
    if odd := [file for file in stamps if file.suffix not in SUFFIXES]:
        raise InputError(f"{odd[0]}: transcripts are read from {', '.join(SUFFIXES)} files only")
    # yt-dlp leaves these beside subtitles.
    stamps = {file: stamp for file, stamp in stamps.items() if not file.name.endswith(".info.json")}
    if not stamps:
        raise InputError("no transcripts were given, only .info.json files")
    files: dict[VideoPath, dict[Location, str]] = {}
    for file in sorted(stamps, key=lambda each: (SUFFIXES.index(each.suffix), each.uri)):
        twins = files.setdefault(path := video_path_of(file), {})
        if not are_twins(other := next(iter(twins), file), file):
            raise InputError(f"{other} and {file} are both for the video {path[-1]!r}; keep one")
        twins[file] = stamps[file]
    ids = distinct_ids(files)
    return dict(sorted((ids[path], twins) for path, twins in files.items()))


def video_path_of(file: Location) -> VideoPath:
    """The transcript's folders, and its video's name."""
    # whisper.cpp names its output after the whole of its input, as in talk.wav.srt.
    name = video_named_by(file)
    name = name.rpartition(".")[0] if name.lower().endswith(AUDIO_SUFFIXES) else name
    return (*path_of(file)[:-1], name)


def are_twins(first: Location, second: Location) -> bool:
    """Whether they have one folder and one name, in whatever formats."""
    return first.uri.rpartition(".")[0] == second.uri.rpartition(".")[0]


def read_newest(twins: Sequence[Location]) -> tuple[Location, list[Event]]:
    """Reads the first of a transcript's formats if they agree, and otherwise the newest."""
    if len(twins) == 1:
        return twins[0], read_transcript(twins[0])
    by_age = sorted(twins, key=lambda file: -(file.info().mtime_ns or 0))
    read = {}
    for file in by_age:
        try:
            read[file] = read_transcript(file)
        except InputError as error:
            # It may be a botched correction. A JSON file may be about something else.
            if not read and file.suffix != ".json":
                raise
            log.warning(f"Passing over {error}")
    newest = next(iter(read))
    if other := next((file for file in read if not _agree(read[file], read[newest])), None):
        log.warning(f"{newest} and {other} differ; reading {newest.name}, which is the newer")
        return newest, read[newest]
    return next((file, read[file]) for file in twins if file in read)


def _agree(first: Sequence[Event], second: Sequence[Event]) -> bool:
    return [each.sentence for each in first] == [each.sentence for each in second] and bool(
        (abs(spans_of(first) - spans_of(second)) < _ROUNDING_SECONDS).all()
    )


def read_transcript(file: Location) -> list[Event]:
    """Gives the sentences in order. A silent video has none."""
    content = file.read_bytes(MAX_BYTES)
    if file.suffix == ".json":
        cues = [*_cues_in(parse_json(content, str(file)), file)]
    else:
        cues = subtitles.parse_dialogue(decode(content, file), str(file))
    for cue in cues:
        if not 0 <= cue.start_seconds <= cue.end_seconds <= MAX_SECONDS:
            raise InputError(
                f"{file}: {cue.sentence!r:.40} runs from {cue.start_seconds:g} to "
                f"{cue.end_seconds:g} s; times go forwards, from 0 to at most 24 hours"
            )
    sentences = (each for own in cues_by_speaker(cues) for each in sentences_of(own))
    return sorted(sentences, key=lambda each: each.start_seconds)


def _cues_in(document: Any, file: Location) -> Iterator[Event]:
    keys = ("segments", "chunks", "transcription")
    if isinstance(document, dict):
        document = next((document[key] for key in keys if key in document), None)
    if not isinstance(document, list):
        raise InputError(f"{file}: this is not Whisper's JSON, which has a list of {keys[0]}")
    for number, cue in enumerate(document, 1):
        try:
            if "offsets" in cue:
                start, end = cue["offsets"]["from"] / 1000, cue["offsets"]["to"] / 1000
            else:
                start, end = cue["timestamp"] if "timestamp" in cue else (cue["start"], cue["end"])
            text = cue["text"].strip().encode().decode()
            # transformers gives no end for speech that the file cuts off.
            end = start + len(text) * _SECONDS_PER_LETTER if end is None else end
            if not math.isfinite(start + end):
                raise ValueError
        except (AttributeError, KeyError, TypeError, ValueError):
            raise InputError(
                f"{file}: segment {number} needs a start and an end in seconds, and a text"
            ) from None
        speaker = cue.get("speaker")
        yield Event(start, end, text if speaker is None else f"[{speaker}]: {text}")

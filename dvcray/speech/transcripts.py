"""Reads transcripts: SRT, VTT, and the JSON of Whisper, whisper.cpp or transformers."""

import logging
import math
from collections.abc import Iterator
from typing import Any

from dvcray.annotations.folders import video_named_by
from dvcray.annotations.subtitles import parse_subtitles
from dvcray.annotations.text import decode
from dvcray.errors import InputError
from dvcray.events import AUDIO_SUFFIXES, Event
from dvcray.features.sources import Sources, list_files
from dvcray.speech.sentences import sentences_of
from dvcray.storage.json_files import parse_json
from dvcray.storage.location import Location

log = logging.getLogger(__name__)

# Whisper writes all three side by side. The first that a video has is read.
SUFFIXES = (".vtt", ".srt", ".json")
MAX_BYTES = 2**26
MAX_SECONDS = 24 * 3600
_SECONDS_PER_LETTER = 1 / 15


def find_transcripts(sources: Sources) -> dict[str, tuple[Location, str]]:
    """Gives each video's file and its stamp, by id."""
    stamps, _ = list_files(sources, SUFFIXES, "transcripts")
    if odd := [file for file in stamps if not file.name.lower().endswith(SUFFIXES)]:
        raise InputError(f"{odd[0]}: transcripts are read from {', '.join(SUFFIXES)} files only")
    # yt-dlp leaves these beside subtitles.
    stamps = {file: stamp for file, stamp in stamps.items() if not file.name.endswith(".info.json")}
    if not stamps:
        raise InputError("no transcripts were given, only .info.json files")
    files: dict[str, Location] = {}
    for file in sorted(stamps, key=lambda each: (SUFFIXES.index(_suffix(each)), each.uri)):
        # whisper.cpp names its output after the whole of its input, as in talk.wav.srt.
        name = video_named_by(file)
        video_id = name.rpartition(".")[0] if name.lower().endswith(AUDIO_SUFFIXES) else name
        other = files.setdefault(video_id, file)
        if other.uri.rpartition(".")[0] != file.uri.rpartition(".")[0]:
            raise InputError(f"{other} and {file} are both for the video {video_id!r}; keep one")
    if num_twins := len(stamps) - len(files):
        log.info(f"Passing over {num_twins:,} files that are another format of the same transcript")
    return {key: (files[key], stamps[files[key]]) for key in sorted(files)}


def read_transcript(file: Location) -> list[Event]:
    """Gives the sentences in order. A silent video has none."""
    content = file.read_bytes(MAX_BYTES)
    if _suffix(file) == ".json":
        cues = tuple(_cues_in(parse_json(content, str(file)), file))
    else:
        cues = parse_subtitles(decode(content, file), str(file))
    for cue in cues:
        if not 0 <= cue.start_seconds <= cue.end_seconds <= MAX_SECONDS:
            raise InputError(
                f"{file}: {cue.sentence!r:.40} runs from {cue.start_seconds:g} to "
                f"{cue.end_seconds:g} s; times go forwards, from 0 to at most 24 hours"
            )
    return sentences_of(cues)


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
        yield Event(start, end, text)


def _suffix(file: Location) -> str:
    return "." + file.name.lower().rpartition(".")[2]

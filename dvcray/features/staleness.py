"""The one rule for what is stale: a stream is, once the file that it was made from has changed.

A table keeps a stamp for each stream of each video. It is the file's size and modification time,
followed by the Whisper model for speech. Extraction never replaces what was imported.
"""

from collections.abc import Mapping

from dvcray.features.sources import stamp_of
from dvcray.features.spec import StreamSpec
from dvcray.features.table_writer import TableWriter
from dvcray.storage.location import Location

IMPORTED = "imported"
"""The first word of the stamp of speech that came from a transcript."""


def stream_stamp(file_stamp: str, stream: StreamSpec) -> str:
    return f"{file_stamp} {stream.transcriber}" if stream.transcriber else file_stamp


def file_stamp_in(stamp: str) -> str:
    return stamp.partition(" ")[0]


def transcript_stamp(twins: Mapping[Location, str], duration_seconds: float | None) -> str:
    """`twins` has the stamp of each format's file. The first is named, to tell namesakes apart."""
    return f"{IMPORTED} {'+'.join(twins.values())} {duration_seconds} {next(iter(twins)).uri}"


def transcript_in(stamp: str) -> Location | None:
    words = stamp.split(" ", 3)
    return Location(words[3]) if words[0] == IMPORTED and words[3:] else None


def is_stale(writer: TableWriter, video_id: str, stream: StreamSpec, file_stamp: str) -> bool:
    """Whether the table lacks this stream of the video as its file is now."""
    stamps = writer.stamps(video_id)
    if (made := stamps.get(stream.name)) is None:
        return True
    if made == stream_stamp(file_stamp, stream) or file_stamp_in(made) == IMPORTED:
        return False
    # A row's first stream decides its source, and those imported with it share its stamp.
    is_with_first = made == next(iter(stamps.values())) or not stream.backbone
    return not (is_with_first and writer.row(video_id).is_imported)


def is_another_video(made: str, checksum: str, file: Location) -> bool:
    """Whether a file's pixels cannot go with the features that have this stamp and checksum.

    A copy has a new time, and a recorder may give all its files one size, so bytes decide then.
    """
    size, mark, _ = made.partition("@")
    if not (mark and size.isdecimal()) or file_stamp_in(made) == stamp_of(info := file.info()):
        return False
    if int(size) != info.size:
        return True
    return bool(checksum) and file.sampled_checksum() not in ("", checksum)

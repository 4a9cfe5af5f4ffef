"""The one rule for what is stale: a stream is, once the file that it was made from has changed.

A table keeps a stamp for each stream of each video. It is the file's size and modification time,
followed by the Whisper model for speech. What was imported is never stale.
"""

from dvcray.features.spec import StreamSpec
from dvcray.features.table_writer import TableWriter

IMPORTED = "imported"
"""The first word of the stamp of speech that came from a transcript."""


def stream_stamp(file_stamp: str, stream: StreamSpec) -> str:
    return f"{file_stamp} {stream.transcriber}" if stream.transcriber else file_stamp


def file_stamp_in(stamp: str) -> str:
    return stamp.partition(" ")[0]


def is_stale(writer: TableWriter, video_id: str, stream: StreamSpec, file_stamp: str) -> bool:
    """Whether the table lacks this stream of the video as its file is now."""
    stamps = writer.stamps(video_id)
    if (made := stamps.get(stream.name)) is None:
        return True
    if made == stream_stamp(file_stamp, stream) or file_stamp_in(made) == IMPORTED:
        return False
    # A row's first stream decides its source, and those imported with it share its stamp.
    is_with_first = made == next(iter(stamps.values())) or not stream.backbone
    return not (is_with_first and writer.has_imported(video_id))


def is_another_video(made: str, file_stamp: str) -> bool:
    """Whether a file's pixels cannot go with the features that a stream was stamped with.

    Only the size counts, since a copy has a new time and a refusal costs more than extraction does.
    """
    size, mark, _ = made.partition("@")
    return bool(mark) and size.isdecimal() and size != file_stamp.partition("@")[0]

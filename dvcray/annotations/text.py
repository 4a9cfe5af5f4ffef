"""Label files as text."""

from dvcray.errors import InputError
from dvcray.storage.location import Location

MAX_TEXT_BYTES = 2**30


def read_text(file: Location) -> str:
    return decode(file.read_bytes(MAX_TEXT_BYTES), file)


def decode(content: bytes, file: Location) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{file}: line {line} is not UTF-8 text; save the file as UTF-8 (in Excel, CSV UTF-8)"
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")

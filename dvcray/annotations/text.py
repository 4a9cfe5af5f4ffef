"""Label files as text."""

import logging

import chardet

from dvcray.errors import InputError
from dvcray.storage.location import Location

log = logging.getLogger(__name__)

MAX_TEXT_BYTES = 2**30

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# What Excel and Notepad save on Windows. Rarer encodings win too often on a short file, and the
# 7-bit ones, such as UTF-7, could claim valid UTF-8.
_CODE_PAGES = (
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("cp932", "cp949", "gb18030", "big5"),
)


def numbered_lines(text: str, source: str) -> list[tuple[str, str]]:
    """Each line, after its place for an error message."""
    return [(f"{source}: line {n}", line) for n, line in enumerate(text.split("\n"), 1)]


def decode(content: bytes, file: Location) -> str:
    encoding = chardet.detect(
        content,
        max_bytes=MAX_TEXT_BYTES,
        include_encodings=(*_UNICODE, *_CODE_PAGES),
        no_match_encoding=None,
        prefer_superset=False,
    )["encoding"]
    if encoding is None:
        raise InputError(f"{file}: this is not text in a known encoding; save it as UTF-8")
    try:
        text = content.decode(encoding)
    except UnicodeError:
        raise InputError(f"{file}: its {encoding} text is damaged; save it as UTF-8") from None
    if encoding.lower() not in _UNICODE:
        log.warning(
            f"{file}: it is not Unicode, and is read as {encoding}; if its letters come out "
            "wrong, save it as UTF-8 (in Excel, CSV UTF-8)"
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")

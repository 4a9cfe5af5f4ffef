"""Keeps what native libraries print off the user's terminal."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_NATIVE_STDERR = 2
_reserved = False


def reserve_stderr() -> None:
    """Give Python a descriptor of its own for stderr. Only a program's entry point should."""
    global _reserved
    sys.stderr = os.fdopen(os.dup(_NATIVE_STDERR), "w", 1, sys.stderr.encoding, "backslashreplace")
    _reserved = True


@contextmanager
def native_stderr_in(file: Path) -> Iterator[None]:
    """Appends what native code prints to `file`, if that leaves Python's stderr where it is."""
    if not _reserved:
        yield
        return
    with file.open("ab") as log:
        os.dup2(log.fileno(), _NATIVE_STDERR)
    try:
        yield
    finally:
        os.dup2(sys.stderr.fileno(), _NATIVE_STDERR)

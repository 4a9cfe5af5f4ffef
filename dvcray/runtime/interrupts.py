"""Makes sure that Ctrl-C or SIGTERM ends a program, even where a library drops the exception."""

import atexit
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

INTERRUPTED_STATUS = 130

_was_interrupted = False


def catch_interrupts() -> None:
    """Makes SIGINT and SIGTERM raise KeyboardInterrupt, and remembers that they came."""
    signal.signal(signal.SIGTERM, _interrupt)
    # A shell's background job ignores Ctrl-C, and should go on doing so.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    atexit.register(_end_at_once_if_interrupted)


def raise_if_interrupted() -> None:
    """Raises a KeyboardInterrupt that was caught, changed, or dropped in a finaliser."""
    if _was_interrupted:
        raise KeyboardInterrupt


def _end_at_once_if_interrupted() -> None:
    """Skips the interpreter's teardown, in which a thread that is still inside Ray aborts."""
    if _was_interrupted:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(INTERRUPTED_STATUS)


def _interrupt(number: int, frame: object) -> NoReturn:
    global _was_interrupted
    _was_interrupted = True
    raise KeyboardInterrupt

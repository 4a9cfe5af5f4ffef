"""Makes sure that Ctrl-C or SIGTERM ends a program, even where a library drops the exception."""

import atexit
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Any, NoReturn

INTERRUPTED_STATUS = 130
_SECONDS_BEFORE_RAISING_AGAIN = 0.1

_was_interrupted = False


def catch_interrupts() -> None:
    """Makes SIGINT and SIGTERM raise KeyboardInterrupt, and remembers that they came."""
    signal.signal(signal.SIGTERM, _interrupt)
    # A shell's background job ignores Ctrl-C, and should go on doing so.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    atexit.register(_end_at_once_if_interrupted)
    report = sys.unraisablehook

    def raise_again(dropped: Any) -> None:
        """Python drops what is raised in a finaliser, and every import runs some."""
        if not isinstance(dropped.exc_value, KeyboardInterrupt):
            report(dropped)
            return
        timer = threading.Timer(
            _SECONDS_BEFORE_RAISING_AGAIN,
            signal.pthread_kill,
            (threading.main_thread().ident, signal.SIGTERM),
        )
        timer.daemon = True
        timer.start()

    sys.unraisablehook = raise_again


def raise_if_interrupted() -> None:
    """Raises a KeyboardInterrupt that other code has caught, or turned into another error."""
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

"""Makes sure that Ctrl-C or SIGTERM ends a program, even where a library drops the exception."""

import atexit
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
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


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds back Ctrl-C and SIGTERM until a short block has ended."""
    came: list[int] = []
    try:
        with ExitStack() as handlers:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    if callable(handler := signal.getsignal(number)):
                        handlers.callback(signal.signal, number, handler)
                        signal.signal(number, lambda number, _: came.append(number))
            yield
    finally:
        if came:
            signal.raise_signal(came[0])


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

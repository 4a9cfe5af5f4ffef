"""`program`: makes a script behave as the `dvcray` command does."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm.contrib.logging import logging_redirect_tqdm

from dvcray.errors import DvcrayError
from dvcray.runtime.interrupts import INTERRUPTED_STATUS, catch_interrupts, raise_if_interrupted
from dvcray.runtime.terminal import reserve_stderr


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        return prefix + record.getMessage()


@contextmanager
def program() -> Iterator[None]:
    """Wraps the whole of a script's work, once, on the main thread.

    Progress goes to stderr and Ray's noise to its log file. Bad input ends the process with one
    message and status 2. Ctrl-C or SIGTERM, which `ray job stop` sends, ends it with 130.
    """
    reserve_stderr()
    logging.captureWarnings(True)
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log = logging.getLogger("dvcray")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    catch_interrupts()
    try:
        with logging_redirect_tqdm([log]):
            try:
                yield
            finally:
                raise_if_interrupted()
    except DvcrayError as error:
        log.error(error)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_STATUS)

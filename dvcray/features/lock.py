"""Lets one job at a time write a table, on any storage. A dead job's lock expires.

Each writer puts down a file of its own and then looks for others, so two can never both go on.
A holder keeps rewriting its file. One that stays the same is dead, which needs no shared clock.
"""

import json
import logging
import os
import socket
import threading
import time
import uuid
from contextlib import suppress

from dvcray.errors import InputError
from dvcray.storage import Location

log = logging.getLogger(__name__)

EXPIRY_SECONDS = 30.0
_RENEWALS_PER_EXPIRY = 20
_PREFIX = "_lock-"


class WriterLock:
    def __init__(self, table: Location) -> None:
        self._table = table
        self._file = table / f"{_PREFIX}{uuid.uuid4().hex}.json"
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def acquire(self) -> None:
        for rival in self._rivals():
            self._outwait(rival)
        self._write()
        if self._rivals():
            self._file.delete()
            raise self._refusal()
        self._renewer.start()

    def release(self) -> None:
        self._released.set()
        self._renewer.join()
        self._file.delete()

    def require_held(self) -> None:
        if not self._file.is_file():
            raise InputError(
                f"{self._table}: this job stalled, and another took the table over; run it again"
            )

    def _write(self) -> None:
        holder = {"host": socket.gethostname(), "pid": os.getpid(), "renewed": time.time()}
        self._file.write_bytes(json.dumps(holder).encode())

    def _keep_renewing(self) -> None:
        while not self._released.wait(EXPIRY_SECONDS / _RENEWALS_PER_EXPIRY):
            # One missed renewal does no harm, and the next commit reports lasting trouble.
            with suppress(InputError, OSError):
                self.require_held()
                self._write()

    def _rivals(self) -> list[Location]:
        files = (file for file, _ in self._table.children())
        return [file for file in files if file.name.startswith(_PREFIX) and file != self._file]

    def _outwait(self, rival: Location) -> None:
        """Remove the rival's lock once it proves dead. Refuse to go on if it proves alive."""
        first = _content(rival)
        if first is not None and not _holder_has_exited(first):
            log.info(f"{self._table} is locked; waiting up to {EXPIRY_SECONDS:g} s for a dead job")
            deadline = time.monotonic() + EXPIRY_SECONDS
            while time.monotonic() < deadline and (latest := _content(rival)) is not None:
                if latest != first:
                    raise self._refusal()
                time.sleep(EXPIRY_SECONDS / _RENEWALS_PER_EXPIRY / 4)
        rival.delete()

    def _refusal(self) -> InputError:
        return InputError(f"{self._table}: another job is writing this table; wait for it to end")


def _content(file: Location) -> bytes | None:
    try:
        return file.read_bytes()
    except InputError:
        if file.is_file():
            raise
        return None


def _holder_has_exited(content: bytes) -> bool:
    try:
        holder = json.loads(content)
        if holder["host"] == socket.gethostname():
            os.getpgid(holder["pid"])
    except ProcessLookupError:
        return True
    except (ValueError, KeyError, TypeError, OSError):
        pass
    return False

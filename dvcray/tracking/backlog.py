"""Holds what is to be recorded while MLflow is down, so that training need not stop."""

import logging
import math
import time
from collections.abc import Callable, Hashable

from dvcray.tracking.store import StoreDownError, explained

log = logging.getLogger(__name__)

SECONDS_BETWEEN_TRIES = 30.0
PATIENCE_SECONDS = 1800.0


class Backlog:
    """A job must be safe to run twice, and must make up for any earlier one with its key."""

    def __init__(self) -> None:
        self._jobs: dict[Hashable, Callable[[], object]] = {}
        self._outage: StoreDownError | None = None
        self._next_try = -math.inf

    def put(self, key: Hashable, job: Callable[[], object]) -> None:
        """Runs it now, unless the store has just failed."""
        self._jobs[key] = job
        if time.monotonic() >= self._next_try:
            self._work()

    def drain(self) -> None:
        """Waits for the store until every job has run."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        self._work()
        if self._jobs:
            log.info(f"Waiting up to {PATIENCE_SECONDS / 60:g} minutes for MLflow")
        while self._jobs:
            if time.monotonic() > deadline:
                raise StoreDownError(
                    f"{self._outage}. The checkpoints are safe, and the same command records them"
                )
            time.sleep(SECONDS_BETWEEN_TRIES / 6)
            self._work()

    def _work(self) -> None:
        try:
            for key, job in list(self._jobs.items()):
                with explained("MLflow"):
                    job()
                del self._jobs[key]
        except StoreDownError as outage:
            if not self._outage:
                log.warning(f"{outage}. The work goes on, and will be recorded when it is back")
            self._outage, self._next_try = outage, time.monotonic() + SECONDS_BETWEEN_TRIES
        else:
            if self._outage:
                log.info("MLflow is back, and has caught up")
            self._outage = None

"""Connects to a bucket in its own region, and outlasts an outage of S3."""

import logging
import os
import re
import time
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from pyarrow import fs

from dvcray.errors import DvcrayError
from dvcray.runtime.waits import FOR_STORAGE

log = logging.getLogger(__name__)

T = TypeVar("T")

_CONNECT_SECONDS = 10
_MAX_PAUSE_SECONDS = 8
# pyarrow reports all of the AWS SDK's errors as OSError, with the SDK's name for the cause.
_PASSING = re.compile(
    r"AWS Error (NETWORK_CONNECTION|INTERNAL_FAILURE|SERVICE_UNAVAILABLE|SLOW_DOWN|THROTTLING"
    r"|REQUEST_TIMEOUT|UNKNOWN \(HTTP status (5\d\d|429))|curlCode: "
)


class StorageDownError(DvcrayError):
    """S3 stayed down for the whole wait. It says nothing against any file."""


def filesystem_of(bucket: str) -> fs.FileSystem:
    endpoint = os.environ.get("AWS_ENDPOINT_URL")
    return _connect(endpoint, None if endpoint else _region_of(bucket))


@cache
def _connect(endpoint: str | None, region: str | None) -> fs.FileSystem:
    return fs.S3FileSystem(
        endpoint_override=endpoint, region=region, connect_timeout=_CONNECT_SECONDS
    )


@cache
def _region_of(bucket: str) -> str | None:
    """Gives None, for the configured region, where Amazon's global endpoint has no answer."""
    try:
        return str(fs.resolve_s3_region(bucket))
    except OSError:
        return None


def outlasting_outages(uri: str, action: Callable[[], T]) -> T:
    """Runs `action` again, with exponential backoff, for as long as S3 fails in a passing way."""
    deadline, pause = None, 0.5
    while True:
        try:
            result = action()
        except OSError as error:
            if not (found := _PASSING.search(text := str(error))):
                raise
            cause, limit = " ".join(text[found.start() :].split())[:200], FOR_STORAGE.seconds
            if deadline is None:
                deadline = time.monotonic() + limit
                log.warning(f"{uri}: S3 is failing ({cause}); trying again for up to {limit:g} s")
            if time.monotonic() >= deadline:
                raise StorageDownError(
                    f"{uri}: S3 has been failing for {limit:g} s ({cause}). The same command "
                    f"resumes, and {FOR_STORAGE.variable} sets the wait"
                ) from None
            time.sleep(pause)
            pause = min(2 * pause, _MAX_PAUSE_SECONDS)
        else:
            if deadline is not None:
                log.info("S3 is back")
            return result

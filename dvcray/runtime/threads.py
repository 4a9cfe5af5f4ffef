"""How many threads a model may use, and how they wait for one another."""

import os
import sys

from dvcray.errors import InputError

LIMIT_VARIABLE = "DVCRAY_THREADS"
# By default a thread spins for milliseconds, on the core that the thread it waits for needs.
_WAITING = {"GOMP_SPINCOUNT": "20000"}


def thread_limit() -> int:
    """The most threads that the user allows each process that runs a model."""
    text = os.environ.get(LIMIT_VARIABLE, "").strip() or str(sys.maxsize)
    if not (text.isdecimal() and len(text) < 20 and int(text)):
        raise InputError(f"{LIMIT_VARIABLE} is {text!r:.40}; give a whole number from 1")
    return int(text)


def waiting_settings() -> dict[str, str]:
    """Variables for a process that has yet to import torch, unless the user has chosen."""
    return {} if {"OMP_WAIT_POLICY", *_WAITING} & os.environ.keys() else dict(_WAITING)

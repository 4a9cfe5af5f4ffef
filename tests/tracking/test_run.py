import signal
import sqlite3
import sys
from contextlib import closing

import pytest

from dvcray.tracking.run import TrackedRun

METRICS = {"loss": 1.0, "f1": 2.0}


def write_metrics(run, interrupted_call=None):
    """Sends Ctrl-C during SQLite's call of this number. Gives how many calls there were."""
    calls, before = [], sys.getprofile()

    def watch(frame, event, function):
        if event == "c_return" and type(function.__self__) in (sqlite3.Cursor, sqlite3.Connection):
            calls.append(function.__name__)
            if len(calls) == interrupted_call:
                signal.raise_signal(signal.SIGINT)

    with run.running():
        sys.setprofile(watch)
        try:
            run.log_metrics(METRICS, step=1)
        finally:
            sys.setprofile(before)
    return len(calls)


def test_the_store_stays_usable_wherever_in_a_write_ctrl_c_comes(tmp_path, monkeypatch, request):
    monkeypatch.setenv("DVCRAY_WORKSPACE", str(tmp_path))
    # A shell's background jobs, as these tests may be, ignore Ctrl-C.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    num_calls = write_metrics(TrackedRun.create("stopped", "whole", {}, {}))
    assert num_calls
    for number in range(1, num_calls + 1):
        run = TrackedRun.create("stopped", "cut", {}, {}, as_params=False)
        with pytest.raises(KeyboardInterrupt):
            write_metrics(run, number)
        stored = run.client.get_run(run.id)
        assert stored.info.status == "KILLED"
        assert stored.data.metrics in ({}, METRICS)
        # With no time to wait, this fails if any connection still holds a lock.
        with closing(sqlite3.connect(tmp_path / "mlflow.db", timeout=0)) as other:
            other.execute("BEGIN EXCLUSIVE")
    write_metrics(run)
    assert run.client.get_run(run.id).data.metrics == METRICS

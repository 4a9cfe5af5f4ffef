import json
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from urllib.error import URLError
from urllib.request import urlopen

import pytest

import dvcray
from dvcray.tracking.run import TrackedRun
from dvcray.tracking.store import shown_uri


def test_the_pages_serve_the_workspace_until_interrupted():
    run = TrackedRun.create("pages", "seen", {"trainer": {"epochs": 3}}, {})
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        with pytest.raises(dvcray.InputError, match="choose another with --port"):
            dvcray.ui(port)

    server = subprocess.Popen(
        [sys.executable, "-m", "dvcray", "ui", "--port", str(port)],
        # A shell's background jobs, as these tests may be, ignore Ctrl-C and hand that down.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    url = f"http://127.0.0.1:{port}/api/2.0/mlflow/runs/get?run_id={run.id}"
    answer, deadline = None, time.monotonic() + 120
    try:
        while answer is None and server.poll() is None and time.monotonic() < deadline:
            time.sleep(0.5)
            with suppress(URLError), urlopen(url) as response:
                answer = json.load(response)
    finally:
        server.send_signal(signal.SIGINT)
    assert server.wait(60) == 130
    assert answer["run"]["data"]["params"] == [{"key": "trainer.epochs", "value": "3"}]


def test_an_empty_workspace_is_named_and_left_empty(tmp_path, monkeypatch):
    monkeypatch.setenv("DVCRAY_WORKSPACE", str(tmp_path))
    with pytest.raises(dvcray.InputError, match="has no runs yet"):
        dvcray.ui()
    assert not list(tmp_path.iterdir())


def test_the_store_stays_in_a_workspace_with_an_odd_name(tmp_path, monkeypatch):
    folder = tmp_path / "café 100%25?"
    monkeypatch.setenv("DVCRAY_WORKSPACE", str(folder))
    run = TrackedRun.create("odd", "odd", {}, {})
    assert TrackedRun.reopen(run.id).id == run.id
    assert list(tmp_path.iterdir()) == [folder]
    assert (folder / "mlflow.db").is_file()


def test_a_password_is_never_shown(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "postgresql://me:s3cr%40t@127.0.0.1/mlflow")
    assert shown_uri() == "postgresql://127.0.0.1/mlflow"

"""MLflow's pages for the runs in the store."""

import contextlib
import logging
import os
import signal
import socket
import subprocess

from dvcray.errors import DvcrayError, InputError
from dvcray.tracking.store import shown_uri, tracking_uri, ui_command

log = logging.getLogger(__name__)


def ui(port: int = 5000) -> None:
    """Serve the runs and the registry on 127.0.0.1 until interrupted."""
    if tracking_uri().startswith(("http://", "https://")):
        log.info(f"MLFLOW_TRACKING_URI is a server, with its own pages: open {shown_uri()}")
        return
    command = ui_command(port)
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise InputError(f"port {port}: {error.strerror}; choose another with --port") from None
    log.info(f"Starting MLflow at http://127.0.0.1:{port}; Ctrl-C stops it")
    # We use none of MLflow's background jobs, whose runners take several processes.
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ}
    server = subprocess.Popen(command, env=environment, start_new_session=True)
    try:
        if status := server.wait():
            raise DvcrayError(f"MLflow's server stopped with status {status}")
    finally:
        # The server has children of its own, all in the group that it leads.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()

"""MLflow's own scoring server, on loopback."""

import os
import socket
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import requests


@contextmanager
def serving(model, variables):
    """Yields a function that asks MLflow's server about some videos."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"http://127.0.0.1:{(port := free.getsockname()[1])}"
    command = ["mlflow", "models", "serve", "-m", model, "--env-manager", "local"]
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    environment = os.environ | variables | path
    server = psutil.Popen([*command, "--host", "127.0.0.1", "--port", str(port)], env=environment)

    def ask(*videos):
        question = {"dataframe_records": [{"video": video} for video in videos]}
        answer = requests.post(f"{address}/invocations", json=question, timeout=120)
        assert answer.status_code == 200, answer.text
        return answer.json()["predictions"]

    try:
        while True:
            assert server.poll() is None
            with suppress(requests.ConnectionError):
                requests.get(f"{address}/ping", timeout=120)
                break
            time.sleep(0.5)
        yield ask
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in [*server.children(recursive=True), server]:
                process.kill()
        server.wait()

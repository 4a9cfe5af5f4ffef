"""What Ray starts for each worker. It asks the fork server for one, and lasts as long as that."""

import json
import os
import socket
import sys
from contextlib import suppress

SOCKET_VARIABLE = "DVCRAY_FORK_SOCKET"
LAUNCHER_VARIABLE = "DVCRAY_RAY_LAUNCHER"
STANDARD_STREAMS = [0, 1, 2]


def _ask_for_a_worker() -> bool:
    request = {"arguments": sys.argv[1:], "environment": dict(os.environ), "folder": os.getcwd()}
    with suppress(OSError), socket.socket(socket.AF_UNIX) as server:
        server.connect(os.environ[SOCKET_VARIABLE])
        socket.send_fds(server, [b"?"], STANDARD_STREAMS)
        server.sendall(json.dumps(request).encode() + b"\n")
        if server.recv(1):
            with suppress(OSError):
                server.recv(1)
            return True
    return False


if __name__ == "__main__" and not _ask_for_a_worker():
    os.execv(sys.executable, [sys.executable, os.environ[LAUNCHER_VARIABLE], *sys.argv[1:]])

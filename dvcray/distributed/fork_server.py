"""Imports the modules that the driver names on stdin, and forks a Ray worker for each client."""

import gc
import json
import os
import runpy
import select
import signal
import socket
import sys
import threading
from importlib import import_module

from dvcray.distributed.fork_client import STANDARD_STREAMS


def _serve(listener: socket.socket) -> socket.socket:
    """Returns only in a child, with its client."""
    while True:
        if sys.stdin in select.select([sys.stdin, listener], [], [])[0]:
            if not (names := os.read(sys.stdin.fileno(), 2**16)):
                os._exit(0)
            for name in names.decode().split():
                import_module(name)
            continue
        client, _ = listener.accept()
        # A collection would write to every object, and so copy the pages that children share.
        gc.freeze()
        if not os.fork():
            return client
        client.close()


def _become_a_worker(client: socket.socket) -> None:
    _, streams, *_ = socket.recv_fds(client, 1, len(STANDARD_STREAMS))
    request = json.loads(client.makefile("rb").readline())
    os.setpgrp()
    for theirs, ours in zip(streams, STANDARD_STREAMS, strict=True):
        os.dup2(theirs, ours)
        os.close(theirs)
    for name in sys.modules.keys() & {"numpy.random", "torch"}:
        sys.modules[name].seed()
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    if (arguments := ray_internals.prepare_forked_worker(request["arguments"])) is None:
        os._exit(0)
    client.sendall(b"!")
    threading.Thread(target=_exit_with, args=[client], daemon=True).start()
    sys.argv = arguments
    runpy.run_path(arguments[0], run_name="__main__")


def _exit_with(client: socket.socket) -> None:
    """Ray may end the client in the belief that it is the worker."""
    client.recv(1)
    os._exit(1)


if __name__ == "__main__":
    gc.disable()
    from dvcray.distributed import ray_internals

    # So that no worker lingers as a zombie, which Ray would take for alive.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=int(sys.argv[1])) as listening:
        connection = _serve(listening)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    gc.enable()
    _become_a_worker(connection)

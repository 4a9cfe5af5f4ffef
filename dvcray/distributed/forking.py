"""Lets an embedded Ray fork its workers from one process that has done their imports.

A job starts about seven workers, and each would spend from two to ten seconds importing.
"""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dvcray.distributed.fork_client import SOCKET_VARIABLE
from dvcray.runtime.environment import import_path
from dvcray.runtime.threads import waiting_settings

# An optimiser imports torch's compiler as it is made.
FOR_TRAINING = ("dvcray.distributed.train_job", "dvcray.models.pdvc.phase", "torch._dynamo")
FOR_PRETRAINED = ("dvcray.video.backbone", "transformers.modeling_utils")

# These are read on import, before a worker has its own environment.
_SETTINGS = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


class ForkServer:
    def __init__(self) -> None:
        parent = Path(os.getenv("RAY_TMPDIR") or tempfile.gettempdir())
        parent.mkdir(parents=True, exist_ok=True)
        # Whoever can connect can run code, and only its owner can enter this folder.
        self.folder = tempfile.TemporaryDirectory(prefix="dvcray-", dir=parent)
        self.address = str(Path(self.folder.name) / "fork")
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(self.address)
            listener.listen(socket.SOMAXCONN)
            variables = {"OMP_NUM_THREADS": "1", **waiting_settings(), **os.environ}
            module, number = "dvcray.distributed.fork_server", listener.fileno()
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(number)],
                bufsize=0,
                pass_fds=[number],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                # Not a session, to which Linux gives as much of the CPU as to all the rest.
                process_group=0,
                env=variables | _SETTINGS | {"PYTHONPATH": import_path()},
            )

    def preload(self, *modules: str) -> None:
        # If it has died, workers start as Ray's usually do.
        with suppress(BrokenPipeError):
            assert self.process.stdin
            self.process.stdin.write("".join(f"{name}\n" for name in modules).encode())

    def stop(self) -> None:
        with self.folder, self.process:
            self.process.kill()


_server: ForkServer | None = None


def will_be_embedded() -> bool:
    """Whether `ray_session` would start a Ray of its own, on this machine."""
    is_running = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return not is_running and os.environ.get("RAY_ADDRESS", "") in ("", "local")


def preload(*modules: str) -> None:
    """Has these imported for the workers, while the caller goes on. The earlier, the better."""
    if server := _started():
        server.preload(*modules)


def worker_settings() -> dict[str, str]:
    """Starts the server, and gives the variable by which workers find it, if there is one."""
    return {SOCKET_VARIABLE: server.address} if (server := _started()) else {}


def _started() -> ForkServer | None:
    global _server
    if _server is None and will_be_embedded() and may_fork():
        with suppress(OSError):
            _server = ForkServer()
    return _server


def stop() -> None:
    global _server
    server, _server = _server, None
    if server:
        server.stop()


@contextmanager
def stopped_if_unused() -> Iterator[None]:
    """Ends a server that got no Ray, since its imports would be stale for the next job."""
    try:
        yield
    finally:
        if will_be_embedded():
            stop()


def may_fork() -> bool:
    """macOS's libraries do not survive a fork, and nor does CUDA once an import has touched it."""
    is_safe = sys.platform == "linux" and not Path("/dev/nvidiactl").exists()
    return is_safe and os.environ.get("DVCRAY_FORK_WORKERS") != "0"

"""Joins the user's Ray cluster, or starts an embedded one that talks to this machine alone."""

import logging
import math
import os
import secrets
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import ray
import ray.data

from dvcray.distributed import ray_internals
from dvcray.errors import DvcrayError, InputError
from dvcray.runtime.environment import environment
from dvcray.runtime.interrupts import raise_if_interrupted
from dvcray.runtime.terminal import native_stderr_in
from dvcray.runtime.threads import waiting_settings
from dvcray.runtime.waits import FOR_NODES, FOR_STORAGE, FOR_THE_HEAD
from dvcray.storage.workspace import log_folder

log = logging.getLogger(__name__)

SPARE_CPUS = 2
"""Declared beyond an embedded Ray's cores. Actors hold theirs, and Ray Data needs free ones."""

_embedded = False


@contextmanager
def ray_session() -> Iterator[None]:
    """Ray, for the length of the block. A Ray that is already running is left as it is."""
    if ray.is_initialized():
        yield
        return
    global _embedded
    raise_if_interrupted()
    with _ray_logs_in_a_file(), ray_internals.our_signals_and_stdout(), ExitStack() as private:
        try:
            if _embedded := will_be_embedded():
                _start_embedded(private.enter_context(_private_environment()))
            else:
                _join(os.environ["RAY_ADDRESS"])
            raise_if_interrupted()
            _configure_ray_data()
            yield
        finally:
            _embedded = False
            ray.shutdown()


@contextmanager
def user_errors_unwrapped() -> Iterator[None]:
    """Ray wraps a task's error in its traceback. One meant for the user comes out as it was."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, DvcrayError) and not isinstance(cause, ray.exceptions.RayError):
                raise cause from None
            cause = getattr(cause, "cause", None) or cause.__cause__
        raise


def will_be_embedded() -> bool:
    """Whether `ray_session` would start a Ray of its own, on this machine."""
    return not ray.is_initialized() and os.environ.get("RAY_ADDRESS", "") in ("", "local")


def embedded_cores() -> int | None:
    """The real cores behind an embedded Ray, or None on a user's own cluster."""
    return int(ray.cluster_resources()["CPU"]) - SPARE_CPUS if _embedded else None


def _join(address: str) -> None:
    try:
        if "://" not in address:
            _wait_for_head(ray_internals.head_address(address))
        ray.init(address, log_to_driver=False, runtime_env={"env_vars": waiting_settings()})
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise InputError(f"RAY_ADDRESS is {address}, which cannot be joined: {error}") from None


def _wait_for_head(address: str) -> None:
    """Gives up within our limit, where `ray.init` would try for a quarter of an hour."""
    where, limit, is_first = urlsplit(f"//{address}"), FOR_THE_HEAD.seconds, True
    if not where.port:
        raise ValueError("give HOST:PORT, ray://HOST:PORT or auto")
    deadline = time.monotonic() + limit
    while True:
        try:
            return socket.create_connection((where.hostname, where.port), timeout=5).close()
        except OSError as error:
            if time.monotonic() >= deadline:
                raise ConnectionError(
                    f"nothing has answered at {address} for {limit:g} s ({error}). Start the "
                    f"cluster, unset RAY_ADDRESS to run here, or raise {FOR_THE_HEAD.variable}"
                ) from None
        if is_first:
            log.info(f"Waiting up to {limit:g} s for Ray's head at {address}")
        is_first = False
        time.sleep(0.5)


@contextmanager
def _private_environment() -> Iterator[Path]:
    """Keeps an embedded Ray to this machine for the length of the block. Yields its home."""
    # On a cluster, workers yield to Ray's own processes. Here they would yield to every program.
    defaults = {"RAY_worker_niceness": "0", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    settings = {name: os.environ.get(name) or value for name, value in defaults.items()}
    with (
        tempfile.TemporaryDirectory(prefix="dvcray-") as home,
        environment(settings | {"RAY_USAGE_STATS_ENABLED": "0"}),
        # No cloud takes this node back, and each watcher is a process that imports Ray Train.
        environment({"RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0"}),
        # Spare workers would lack the job's environment, and so never be used.
        environment({"RAY_prestart_worker_first_driver": "0", "RAY_enable_worker_prestart": "0"}),
        ray_internals.loopback_only(),
        ray_internals.no_monitors(),
    ):
        # Without this file in its home, a Ray head queries the clouds' metadata addresses.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        try:
            yield Path(home)
        finally:
            # Or Ray would show this token to a cluster that the process joins later.
            ray_internals.forget_token()


def _start_embedded(private_home: Path) -> None:
    from dvcray.runtime.gpu import num_usable_gpus  # It imports torch, which tasks must not.

    # Ray by itself also counts Apple's chip, and cards for which this torch was not built.
    real_home, num_gpus = str(Path.home()), num_usable_gpus()
    with environment({"HOME": str(private_home)}):
        ray.init(
            "local",
            num_cpus=_usable_cores() + SPARE_CPUS,
            num_gpus=num_gpus,
            include_dashboard=False,
            log_to_driver=False,
            runtime_env={"env_vars": {"HOME": real_home, **waiting_settings()}},
        )


def _usable_cores() -> int:
    """Ray heeds a container's limit, but not the cores that taskset or Slurm allow."""
    cores = max(1, ray_internals.container_cpus())
    return min(cores, len(os.sched_getaffinity(0))) if sys.platform == "linux" else cores


def _configure_ray_data() -> None:
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    # Its own limit would cut short a wait for nodes or for storage.
    if (longest := max(FOR_NODES.seconds, FOR_STORAGE.seconds)) == math.inf:
        context.execution_no_progress_timeout_s = -1
    elif context.execution_no_progress_timeout_s > 0:
        context.execution_no_progress_timeout_s += int(longest)


@contextmanager
def _ray_logs_in_a_file() -> Iterator[None]:
    file = log_folder() / f"ray-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"
    handler = logging.FileHandler(file, encoding="utf-8")
    handler.setLevel(logging.INFO)
    loggers = map(logging.getLogger, ("ray", "ray.data", "ray.train", "ray.tune", "py.warnings"))
    originals = {logger: logger.handlers for logger in loggers}
    for logger in originals:
        logger.handlers = [handler]
    log.info(f"Starting Ray; its log is {file}")
    try:
        with native_stderr_in(file):
            yield
    finally:
        for logger, handlers in originals.items():
            logger.handlers = handlers
        handler.close()

"""A small real cluster on this machine: two Ray nodes, an MLflow server and an S3 server.

    make cluster

It runs until Ctrl-C, and keeps its data in the folder that it is given. Linux only, since the
nodes take the addresses 127.0.0.2 and 127.0.0.3. Some of Ray's ports listen on every interface
when it has several nodes, so a fresh token guards them.
"""

import argparse
import json
import os
import secrets
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import boto3
import botocore.config
import psutil

BUCKET = "dvcray"
HEAD, WORKER = "127.0.0.2", "127.0.0.3"
_BIN = Path(sys.executable).parent
_WEED = _BIN.parent / "seaweedfs" / "bin" / "weed"
_START_SECONDS = 180


class LocalCluster:
    def __init__(self, folder: Path, cpus_per_node: int = 2) -> None:
        self.folder, self._cpus = folder.absolute(), cpus_per_node
        self.processes: dict[str, psutil.Popen] = {}
        self._ports = _free_ports(
            *("gcs", "jobs", "client", "mlflow", "s3", "s3.grpc"),
            *("master", "master.grpc", "volume", "volume.grpc", "filer", "filer.grpc"),
        )
        # Ray's sockets need short paths.
        self._scratch = tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True)
        self.environment = {
            "RAY_API_SERVER_ADDRESS": f"http://{HEAD}:{self._ports['jobs']}",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{self._ports['mlflow']}",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._ports['s3']}",
            "AWS_ACCESS_KEY_ID": secrets.token_hex(8),
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(20),
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        """What a client needs. The nodes have it too."""

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            self.start_s3()
            self.start_mlflow()
            self.start_head()
            self.start_worker()
            self._wait_for("s3", lambda: self.s3().list_buckets())
            if BUCKET not in [bucket["Name"] for bucket in self.s3().list_buckets()["Buckets"]]:
                self.s3().create_bucket(Bucket=BUCKET)
            self.wait_for_mlflow()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for name in reversed(list(self.processes)):
            self.end(name, grace_seconds=15 if name in ("s3", "mlflow") else 0)
        self._scratch.cleanup()

    def s3(self):  # type: ignore[no-untyped-def]
        return boto3.client(
            "s3",
            endpoint_url=self.environment["AWS_ENDPOINT_URL"],
            region_name=self.environment["AWS_DEFAULT_REGION"],
            aws_access_key_id=self.environment["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=self.environment["AWS_SECRET_ACCESS_KEY"],
            config=botocore.config.Config(retries={"max_attempts": 0}),
        )

    def start_s3(self) -> None:
        (data := self.folder / "s3").mkdir(exist_ok=True)
        key = {
            "accessKey": self.environment["AWS_ACCESS_KEY_ID"],
            "secretKey": self.environment["AWS_SECRET_ACCESS_KEY"],
        }
        users = Path(self._scratch.name) / "s3.json"
        user = {
            "name": "dvcray",
            "credentials": [key],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        users.write_text(json.dumps({"identities": [user]}))
        options = [
            f"-dir={data}",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-s3",
            f"-s3.config={users}",
        ]
        for part in ("master", "volume", "filer", "s3"):
            options += [f"-{part}.port={self._ports[part]}"]
            options += [f"-{part}.port.grpc={self._ports[f'{part}.grpc']}"]
        options += ["-s3.port.iceberg=0", "-master.telemetry=false", "-volume.max=0"]
        options += ["-master.volumeSizeLimitMB=256", "-master.raftHashicorp=false"]
        self._start("s3", [str(_WEED), "server", *options])

    def start_mlflow(self) -> None:
        options = ["--backend-store-uri", f"sqlite:///{self.folder}/mlflow.db", "--workers", "1"]
        options += ["--artifacts-destination", f"s3://{BUCKET}/mlflow"]
        options += ["--host", "127.0.0.1", "--port", str(self._ports["mlflow"])]
        no_helpers = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        self._start("mlflow", [str(_BIN / "mlflow"), "server", *options], no_helpers)

    def wait_for_mlflow(self) -> None:
        health = f"{self.environment['MLFLOW_TRACKING_URI']}/health"
        self._wait_for("mlflow", lambda: urllib.request.urlopen(health, timeout=5).close())

    def start_head(self) -> None:
        options = ["--head", f"--port={self._ports['gcs']}", f"--dashboard-host={HEAD}"]
        options += [f"--dashboard-port={self._ports['jobs']}", "--disable-usage-stats"]
        self._start_node(
            "head", HEAD, [*options, f"--ray-client-server-port={self._ports['client']}"]
        )

    def start_worker(self) -> None:
        self._start_node("worker", WORKER, [f"--address={HEAD}:{self._ports['gcs']}"])

    def end(self, name: str, grace_seconds: float = 0) -> None:
        """Ends a part with all that it started. With no grace, this is how a node dies."""
        process = self.processes.pop(name)
        family = [process]
        with suppress(psutil.NoSuchProcess):
            family += process.children(recursive=True)
            if grace_seconds:
                process.terminate()
                psutil.wait_procs([process], grace_seconds)
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()

    def _start_node(self, name: str, address: str, options: list[str]) -> None:
        home = Path(tempfile.mkdtemp(dir=self._scratch.name))
        # Without this file in its home, a Ray head queries the clouds' metadata addresses.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        environment = {
            "HOME": str(home),
            "XDG_CACHE_HOME": str(cache),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_worker_niceness": "0",
            "DVCRAY_WORKSPACE": str(self.folder / name),
        }
        first, agent = 20_000 + 1000 * (name == "worker"), _free_ports("agent")["agent"]
        options += [
            f"--node-ip-address={address}",
            f"--num-cpus={self._cpus}",
            f"--temp-dir={home}",
        ]
        options += [f"--min-worker-port={first}", f"--max-worker-port={first + 999}"]
        options += [f"--dashboard-agent-listen-port={agent}", f"--object-store-memory={2**30}"]
        self._start(name, [str(_BIN / "ray"), "start", "--block", *options], environment)
        log = self.folder / f"{name}.log"
        self._wait_for(name, lambda: log.read_text().index("Ray runtime started"))

    def _start(self, name: str, command: list[str], extra: dict[str, str] | None = None) -> None:
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("RAY_")}
        path = {"PATH": f"{_BIN}{os.pathsep}{os.environ['PATH']}", "PYTHONUNBUFFERED": "1"}
        with (self.folder / f"{name}.log").open("wb") as log:
            self.processes[name] = psutil.Popen(
                command,
                env=inherited | self.environment | path | (extra or {}),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def _wait_for(self, name: str, check: Callable[[], object]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while self.processes[name].poll() is None and time.monotonic() < deadline:
            with suppress(Exception):
                check()
                return
            time.sleep(0.5)
        raise RuntimeError(f"{name} did not start; see {self.folder / name}.log")


def _free_ports(*names: str) -> dict[str, int]:
    with ExitStack() as held:
        servers = {
            name: held.enter_context(socket.create_server(("127.0.0.1", 0))) for name in names
        }
        return {name: server.getsockname()[1] for name, server in servers.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="for its data, its logs and the file `env`")
    folder = parser.parse_args().folder
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), LocalCluster(folder) as cluster:
        exports = [f"export {key}={shlex.quote(v)}\n" for key, v in cluster.environment.items()]
        (file := folder / "env").touch(mode=0o600)
        file.write_text("".join(exports))
        print(f"Ready, with the bucket s3://{BUCKET}. In another shell: source {file}")
        print(
            f"MLflow is at {cluster.environment['MLFLOW_TRACKING_URI']}. Ctrl-C stops it all.",
            flush=True,
        )
        signal.pause()


if __name__ == "__main__":
    main()

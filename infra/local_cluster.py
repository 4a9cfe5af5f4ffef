"""A small real cluster on this machine: Ray under its own autoscaler, MLflow and an S3 server.

    make cluster

The head has no CPUs, and worker nodes are processes that come when a job asks for them. One group
claims a GPU that it may not have. It runs until Ctrl-C, listens on loopback alone, and keeps its
data in the folder that it is given.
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
GROUPS = {"cpu": {"nodes": 2, "cpus": 2}, "gpu": {"nodes": 1, "cpus": 1, "gpus": 1}}
_HEAD_ID = "f" * 51 + "00000"
_PROVIDER = "local_nodes.LocalNodes"
_BIN = Path(sys.executable).parent
_WEED = _BIN.parent / "programs" / "bin" / "weed"
_START_SECONDS = 180


class LocalCluster:
    def __init__(self, folder: Path, keeps_data: bool = True) -> None:
        self.folder, self._keeps_data = folder.absolute(), keeps_data
        self.processes: dict[str, psutil.Popen] = {}
        self._ports = _free_ports(
            *("gcs", "jobs", "agent", "client", "mlflow", "s3", "s3.grpc"),
            *("master", "master.grpc", "volume", "volume.grpc", "filer", "filer.grpc"),
        )
        # Ray's sockets need short paths.
        self._scratch = tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True)
        self.environment = {
            "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{self._ports['jobs']}",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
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
            self.wait_for_s3()
            if BUCKET not in [bucket["Name"] for bucket in self.s3().list_buckets()["Buckets"]]:
                self.s3().create_bucket(Bucket=BUCKET)
            self.wait_for_mlflow()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for name in reversed(list(self.processes)):
            self.end(name, grace_seconds=15 if self._keeps_data and name != "head" else 0)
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

    def wait_for_s3(self) -> None:
        self._wait_for("s3", lambda: self.s3().list_buckets())

    def start_mlflow(self) -> None:
        options = ["--backend-store-uri", f"sqlite:///{self.folder}/mlflow.db", "--workers", "1"]
        options += ["--artifacts-destination", f"s3://{BUCKET}/mlflow"]
        options += ["--host", "127.0.0.1", "--port", str(self._ports["mlflow"])]
        no_helpers = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        self._start("mlflow", [str(_BIN / "mlflow"), "server", *options], no_helpers)

    def wait_for_mlflow(self) -> None:
        health = f"{self.environment['MLFLOW_TRACKING_URI']}/health"
        self._wait_for("mlflow", lambda: urllib.request.urlopen(health, timeout=5).close())

    def start_what_is_down(self) -> None:
        for name, start in {"s3": self.start_s3, "mlflow": self.start_mlflow}.items():
            if name not in self.processes:
                start()
        self.wait_for_s3()
        self.wait_for_mlflow()

    def start_head(self) -> None:
        home, ports = Path(self._scratch.name), self._ports
        # Without this file in its home, a Ray head queries the clouds' metadata addresses.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        (home / "cluster.json").write_text(json.dumps(_autoscaling_config(self.address)))
        environment = {
            "HOME": str(home),
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
            "DVCRAY_WORKSPACE": str(self.folder / "workspace"),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_worker_niceness": "0",
            "PYTHONPATH": os.pathsep.join(
                filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
            ),
            "REPORTER_UPDATE_INTERVAL_MS": "60000",
            "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
            "RAY_FAKE_CLUSTER": "1",
            "RAY_enable_autoscaler_v2": "1",
            "RAY_CLOUD_INSTANCE_ID": _HEAD_ID,
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": _HEAD_ID,
            "AUTOSCALER_UPDATE_INTERVAL_S": "2",
            # A lost node is noticed in seconds, and one that is only busy is not taken for lost.
            "RAY_health_check_period_ms": "1000",
            "RAY_health_check_failure_threshold": "3",
        }
        ray = [sys.executable, str(Path(__file__).with_name("local_nodes.py"))]
        options = ["--head", "--num-cpus=0", "--num-gpus=0", f"--port={ports['gcs']}"]
        options += [f"--dashboard-port={ports['jobs']}", "--disable-usage-stats"]
        options += ["--include-log-monitor=false"]
        options += [f"--dashboard-agent-listen-port={ports['agent']}", f"--temp-dir={home}/ray"]
        options += [f"--ray-client-server-port={ports['client']}", f"--object-store-memory={2**29}"]
        options += [f"--autoscaling-config={home}/cluster.json"]
        self._start("head", [*ray, "start", "--block", *options], environment)
        log = self.folder / "head.log"
        self._wait_for("head", lambda: log.read_text().index("Ray runtime started"))

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self._ports['gcs']}"

    def worker_nodes(self) -> list[psutil.Process]:
        """Lists the raylets that the autoscaler has started. Each is its node's root process."""
        head, nodes = self.processes["head"], []
        for process in head.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                is_alive = process.name() == "raylet" and process.status() != psutil.STATUS_ZOMBIE
                nodes += [process] * (is_alive and process.ppid() != head.pid)
        return nodes

    def take_away(self, node: psutil.Process) -> None:
        """Ends a worker node without warning, as a cloud does."""
        for process in [node, *node.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def end(self, name: str, grace_seconds: float = 0) -> None:
        """Ends a part with all that it started."""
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


def _autoscaling_config(address: str) -> dict[str, object]:
    types: dict[str, object] = {
        name: {
            "resources": {"CPU": group["cpus"], "object_store_memory": 2**29}
            | ({"GPU": group["gpus"]} if "gpus" in group else {}),
            "node_config": {},
            "min_workers": 0,
            "max_workers": group["nodes"],
        }
        for name, group in GROUPS.items()
    }
    types["ray.head.default"] = {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0}
    provider = {"type": "external", "module": _PROVIDER, "gcs_address": address}
    switches = "launch_multiple use_node_id_as_ip disable_node_updaters disable_launch_config_check"
    commands = ["initialization", "setup", "head_setup", "worker_setup"]
    commands += ["head_start_ray", "worker_start_ray"]
    return {f"{name}_commands": [] for name in commands} | {
        "cluster_name": "local",
        "max_workers": sum(group["nodes"] for group in GROUPS.values()),
        "idle_timeout_minutes": 5,
        "provider": provider | {"head_node_id": _HEAD_ID} | dict.fromkeys(switches.split(), True),
        "head_node_type": "ray.head.default",
        "available_node_types": types,
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
    }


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

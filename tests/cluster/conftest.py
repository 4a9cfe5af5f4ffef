"""Real jobs on the local cluster. `make test-cluster` installs its S3 server and runs these."""

import json
import os
import re
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import requests

from dvcray.tracking.store import connect
from infra.local_cluster import BUCKET, LocalCluster
from tests.toy_set import ToySet

BIN = Path(sys.executable).parent
PATIENCE_SECONDS = 400
QUIET_SECONDS = 8  # Four of the autoscaler's rounds.


class Job:
    """Submitted by Ray's own command, and watched through the Jobs API."""

    def __init__(self, cluster, *command, folder=None, variables=None):
        self.cluster, self.id = cluster, uuid.uuid4().hex
        options = ["--submission-id", self.id, "--no-wait"]
        options += ["--working-dir", folder] if folder else []
        options += ["--runtime-env-json", json.dumps({"env_vars": variables or {}})]
        self._ray("submit", *options, "--", *map(str, command))

    def _ray(self, *arguments):
        environment = os.environ | self.cluster.environment
        subprocess.run([BIN / "ray", "job", *arguments], env=environment, check=True)

    def _get(self, path=""):
        settings = self.cluster.environment
        url = f"{settings['RAY_API_SERVER_ADDRESS']}/api/jobs/{self.id}{path}"
        headers = {"Authorization": f"Bearer {settings['RAY_AUTH_TOKEN']}"}
        return requests.get(url, headers=headers, timeout=60).json()

    @property
    def log(self):
        return self._get("/logs")["logs"]

    @property
    def has_ended(self):
        return self._get()["status"] in ("SUCCEEDED", "FAILED", "STOPPED")

    @property
    def driver(self):
        return psutil.Process(int(self._get()["driver_info"]["pid"]))

    def wait_for(self, pattern):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not re.search(pattern, self.log, re.DOTALL):
            assert not self.has_ended or re.search(pattern, self.log, re.DOTALL), self.log
            assert time.monotonic() < deadline, self.log
            time.sleep(1)

    def exit_status(self):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self.has_ended:
            assert time.monotonic() < deadline, self.log
            time.sleep(1)
        print(self.log)
        return self._get()["driver_exit_code"]

    def stop(self):
        self._ray("stop", self.id)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, private_workspace):
    with LocalCluster(tmp_path_factory.mktemp("cluster"), keeps_data=False) as started:
        yield started


def scale_to_zero(cluster):
    """Ends the worker nodes until they stay away, since an earlier job's request outlives it."""
    last_seen = started = time.monotonic()
    while time.monotonic() - last_seen < QUIET_SECONDS:
        assert time.monotonic() - started < PATIENCE_SECONDS
        for node in cluster.worker_nodes():
            last_seen = time.monotonic()
            with suppress(psutil.NoSuchProcess):
                node.terminate()
        time.sleep(1)


@pytest.fixture
def submit(cluster):
    """Each test begins with the head alone. A failed one leaves no job that would start nodes."""
    scale_to_zero(cluster)
    jobs = []

    def submit(*command, **options):
        jobs.append(Job(cluster, *command, **options))
        return jobs[-1]

    yield submit
    for job in jobs:
        if not job.has_ended:
            job.stop()


@pytest.fixture
def mlflow(cluster, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", cluster.environment["MLFLOW_TRACKING_URI"])
    return connect()


@pytest.fixture(scope="session")
def upload(cluster):
    def copy(folder):
        for file in filter(Path.is_file, folder.rglob("*")):
            cluster.s3().upload_file(str(file), BUCKET, str(file.relative_to(folder.parent)))
        return f"s3://{BUCKET}/{folder.name}"

    return copy


@pytest.fixture(scope="session")
def toy_arguments(tmp_path_factory, upload):
    toy = ToySet.make(tmp_path_factory.mktemp("data") / "toy")
    uri = upload(toy.folder)

    def arguments(changes):
        local = toy.arguments({"storage": f"{uri}/runs", "trainer.workers": 2} | changes)
        return [argument.replace(str(toy.folder), uri) for argument in local]

    arguments.toy, arguments.uri = toy, uri
    return arguments

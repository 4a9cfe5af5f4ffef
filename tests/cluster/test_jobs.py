import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import requests
import yaml

from dvcray.annotations.activitynet import as_activitynet
from dvcray.config.files import apply_overrides
from dvcray.video.shapes import render_shapes_video
from tests.toy_set import TINY_MODEL, TINY_SGR, TINY_TUNER

pytestmark = pytest.mark.cluster


def serve_and_ask(cluster, model, video):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["mlflow", "models", "serve", "-m", model, "--env-manager", "local"]
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    environment = os.environ | cluster.environment | path
    server = psutil.Popen([*command, "--host", "127.0.0.1", "--port", str(port)], env=environment)
    try:
        while server.poll() is None:
            with suppress(requests.ConnectionError):
                question = {"dataframe_records": [{"video": video}]}
                return requests.post(
                    f"http://127.0.0.1:{port}/invocations", json=question, timeout=300
                )
            time.sleep(1)
        raise subprocess.CalledProcessError(server.returncode, command)
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in [*server.children(recursive=True), server]:
                process.kill()
        server.wait()


def test_videos_in_s3_become_a_promoted_model_that_is_served(
    cluster, submit, upload, mlflow, tmp_path
):
    data, job_folder = tmp_path / "shapes", tmp_path / "job"
    for split, count in {"train": 8, "val": 3, "test": 5}.items():
        videos = [render_shapes_video(data / "videos" / f"{split}{n}.mp4") for n in range(count)]
        (data / f"{split}.json").write_text(json.dumps(as_activitynet(videos)))
    uri = upload(data)
    shutil.copytree(Path(__file__).parents[2] / "workflows", job_folder)
    command = ["python", "end_to_end.py", "shapes", "--videos", f"{uri}/videos", "--out", uri]
    for name, tiny in {"tuner": TINY_TUNER, "pdvc": TINY_MODEL, "sgr": TINY_SGR}.items():
        config = apply_overrides({"extends": f"small/{name}"}, tiny)
        (job_folder / f"{name}.yaml").write_text(yaml.safe_dump(config))
        command += [f"--{name}", f"{name}.yaml"]
    command += [f"--{split}={uri}/{split}.json" for split in ("train", "val", "test")]
    command += ["--backbone", "facebook/dinov2-small", "--image-size", "28", "trainer.workers=2"]

    first = submit(*command, folder=job_folder)
    assert first.exit_status() == 0
    assert "16 written" in first.log
    assert first.log.count("2 workers of 1 thread on 2 nodes") == 3
    assert not {"\r", "\x1b"} & set(first.log)
    champion = mlflow.get_model_version_by_alias("shapes", "champion")
    assert f"version {champion.version} promoted" in first.log
    recorded = str([run.to_dictionary() for run in mlflow.search_runs(["1"])])
    assert uri in recorded
    assert cluster.environment["AWS_SECRET_ACCESS_KEY"] not in first.log + recorded

    again = submit(*command, folder=job_folder)
    assert again.exit_status() == 0
    assert "Starting Ray" not in again.log
    assert "already holds the alias" in again.log
    assert len(mlflow.search_model_versions("name = 'shapes'")) == 2

    loser = 3 - int(champion.version)
    assert (
        submit("dvcray", "promote", "shapes", "--version", loser, "--min", 999).exit_status() == 3
    )

    answer = serve_and_ask(cluster, "models:/shapes/1", f"{uri}/videos/test0.mp4")
    assert answer.status_code == 200, answer.text
    events = json.loads(answer.json()["predictions"][0]["events"])
    assert events
    assert all(event["timestamp"][0] <= event["timestamp"][1] for event in events)


IMPATIENT_DVCRAY = """
from dvcray.cli.main import main
from dvcray.tracking import backlog

backlog.PATIENCE_SECONDS = 1
main()
"""


def test_a_sweep_outlasts_mlflow_and_the_same_command_records_it(
    cluster, submit, toy_arguments, mlflow, tmp_path
):
    search = {"name": "swept", "sweep.space.optimizer.learning_rate": "{grid: [1e-2, 1e-9]}"}
    search |= {"trainer.workers": 1, "sweep.early_stopping": "null"}
    arguments = ["sweep", "small/pdvc", *toy_arguments(search)]
    (tmp_path / "impatient.py").write_text(IMPATIENT_DVCRAY)
    job = submit("python", "impatient.py", *arguments, folder=tmp_path)
    job.wait_for("trials run 2 at a time.*Trial 1 starts")
    cluster.end("mlflow")
    try:
        assert job.exit_status() == 2
    finally:
        cluster.start_mlflow()
        cluster.wait_for_mlflow()
    assert len(re.findall(r"Trial \d finished", job.log)) == 2
    assert "the same command records them" in job.log

    job = submit("dvcray", *arguments)
    assert job.exit_status() == 0
    assert "starts:" not in job.log
    assert "View run" not in job.log, "MLflow prints this to stdout, where it would spoil --json"
    [version] = mlflow.search_model_versions("name = 'swept'")
    winner = mlflow.get_run(version.run_id)
    siblings = f"tags.mlflow.parentRunId = '{winner.data.tags['mlflow.parentRunId']}'"
    trials = [run.info for run in mlflow.search_runs([winner.info.experiment_id], siblings)]
    assert [trial.status for trial in trials] == ["FINISHED"] * 2
    for trial in trials:
        assert [point.step for point in mlflow.get_metric_history(trial.run_id, "val/f1")] == [1, 2]


def test_a_folder_that_only_the_driver_sees_is_refused(submit, toy_arguments, tmp_path):
    # The nodes share this machine's disk, but each process has its own working directory.
    (tmp_path / "empty").touch()
    private = toy_arguments({"name": "private", "storage": "/proc/self/cwd/runs"})
    job = submit("dvcray", "train", "small/pdvc", *private, folder=tmp_path)
    assert job.exit_status() == 2
    assert "127.0.0.3 cannot see it. Use an s3:// URI" in job.log

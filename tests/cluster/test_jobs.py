import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import dvcray
from dvcray.annotations.activitynet import as_activitynet
from dvcray.annotations.files import read_predictions
from dvcray.storage.location import Location
from dvcray.video.synthetic import render_shapes_video
from infra.local_cluster import BUCKET
from tests.local import without_ray
from tests.scoring_server import dvcray_serving
from tests.toy_set import RECIPE_COUNT, TINY_MODEL
from tests.video.backbones import save_tiny_backbone

pytestmark = pytest.mark.cluster


def test_from_zero_nodes_videos_in_s3_become_a_promoted_model_that_four_clients_query(
    cluster, submit, upload, mlflow, tmp_path
):
    data, job_folder = tmp_path / "shapes", tmp_path / "job"
    for split, count in {"train": 8, "val": 3, "test": 5}.items():
        videos = [render_shapes_video(data / "videos" / f"{split}{n}.mp4") for n in range(count)]
        (data / f"{split}.json").write_text(json.dumps(as_activitynet(videos)))
    uri = upload(data)
    save_tiny_backbone(tmp_path / "backbone")
    shutil.copytree(Path(__file__).parents[2] / "workflows", job_folder)
    command = ["python", "end_to_end.py", "shapes", "--videos", f"{uri}/videos", "--out", uri]
    command += [f"--{split}={uri}/{split}.json" for split in ("train", "val", "test")]
    command += ["--backbone", tmp_path / "backbone", "trainer.workers=2"]
    # Two epochs on eight videos need not beat the blind baseline.
    command += ["--force"]
    command += [f"{key}={value}" for key, value in (TINY_MODEL | RECIPE_COUNT).items()]
    # As in the manifests, so that Ray deletes it with the job.
    options = {"folder": job_folder, "variables": {"DVCRAY_WORKSPACE": "dvcray-runs"}}

    first = submit(*command, **options)
    assert first.exit_status() == 0
    assert re.search("No worker node is up.*DVCRAY_CLUSTER.*Waiting up to.*16 wr", first.log, re.S)
    assert "2 workers of 1 thread" in first.log
    assert not {"\r", "\x1b"} & set(first.log)
    ray_log = Path(re.search("its log is (.*)", first.log)[1])
    assert ray_log.is_file()
    assert "working_dir_files" not in ray_log.parts
    assert mlflow.get_model_version_by_alias("shapes", "champion").version == "1"
    assert "version 1 promoted" in first.log
    experiment = mlflow.get_experiment_by_name("dvcray").experiment_id
    recorded = str([run.to_dictionary() for run in mlflow.search_runs([experiment])])
    assert uri in recorded
    assert cluster.environment["AWS_SECRET_ACCESS_KEY"] not in first.log + recorded

    again = submit(*command, **options)
    assert again.exit_status() == 0
    assert "Starting Ray" not in again.log
    assert "already holds the alias" in again.log

    videos = [f"{uri}/videos/test{number}.mp4" for number in range(5)]
    served = "models:/shapes@champion", "--from", f"{uri}/videos"
    with dvcray_serving(*served, variables=cluster.environment) as (ask, _):
        *alone, absent, outside = ask(*videos, f"{uri}/videos/absent.mp4", f"{uri}/val.json")
        with ThreadPoolExecutor(4) as clients:
            assert list(clients.map(ask, videos * 20)) == [[row] for row in alone] * 20
    assert len({str(row["events"]) for row in alone}) == len(videos)
    assert all(row["events"] for row in alone)
    assert "no such file" in absent["error"]
    assert "outside what the server may read" in outside["error"]

    page = (Path(__file__).parents[2] / "docs" / "serving.md").read_text()
    [example] = re.findall(r"```python\n(import time.*?)```", page, re.S)
    script = example.replace("s3://dvcray/kitchen", uri).replace("kitchen", "shapes")
    environment = os.environ | cluster.environment
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert b"SUCCEEDED" in done.stdout, done.stdout + done.stderr
    written = cluster.s3().get_object(Bucket=BUCKET, Key="shapes/captions.json")["Body"]
    assert len(json.load(written)["results"]) == 16


IMPATIENT_DVCRAY = """
from dvcray.cli.main import main
from dvcray.tracking import backlog

backlog.PATIENCE_SECONDS = 1
main()
"""


def test_a_sweep_from_zero_nodes_outlasts_mlflow_and_the_same_command_records_it(
    cluster, submit, toy_arguments, mlflow, tmp_path
):
    search = {"name": "swept", "sweep.space.optimizer.learning_rate": "{grid: [1e-2, 1e-9]}"}
    search |= {"trainer.workers": 1, "sweep.early_stopping": "null", "sweep.concurrency": 2}
    arguments = ["sweep", "small/pdvc", *toy_arguments(search)]
    (tmp_path / "impatient.py").write_text(IMPATIENT_DVCRAY)
    job = submit("python", "impatient.py", *arguments, folder=tmp_path)
    job.wait_for("trials run 2 at a time.*Waiting up to.*Trial 1 starts")
    cluster.end("mlflow")
    try:
        assert job.exit_status() == 2
    finally:
        cluster.start_what_is_down()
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


PREDICTIONS = """
import os, sys, dvcray
from dvcray.distributed.session import ray_session

model, table, out = sys.argv[1:]

def attempt(*arguments, **options):
    try:
        result = dvcray.predict(model, *arguments, fresh=True, **options)
        print("RESULT", result.num_videos, flush=True)
    except dvcray.DvcrayError as error:
        print("RESULT", error, flush=True)

with dvcray.program(), ray_session():
    attempt(table, out)
    os.chdir(os.path.dirname(model))
    attempt("/proc/self/cwd/table", out)
    attempt(table, out, device="cuda")
    os.environ["DVCRAY_NODE_WAIT_SECONDS"] = "2"
    os.environ["DVCRAY_CLUSTER"] = "[{nodes: 1, cpus: 1, gpus: 1}]"
    attempt(table, out, device="cuda", workers=2, batch_size=1)
    os.environ["DVCRAY_CLUSTER"] = "[{nodes: 1, cpus: 9}]"
    attempt(table, out, device="cpu", workers=1)
"""


@pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU group's node would have its GPU")
def test_predict_brings_up_the_nodes_that_it_asks_for_and_says_what_it_cannot_have(
    submit, toy_arguments, tmp_path
):
    toy, uri = toy_arguments.toy, toy_arguments.uri
    with without_ray():
        dvcray.train("small/pdvc", toy.overrides(), out=toy.folder / "model")
    (script := tmp_path / "predictions.py").write_text(PREDICTIONS)
    job = submit("python", script, toy.folder / "model", f"{uri}/table", f"{uri}/out.json")
    assert job.exit_status() == 0
    from_zero, private, gpu, too_many, never = re.findall("RESULT (.*)", job.log)
    assert from_zero == "17"
    # The nodes share this machine's disk, but each process has its own working directory.
    assert "cannot see it. Use an s3:// URI" in private
    # The GPU group came up, and its worker found out that the GPU is only claimed.
    assert re.search("Waiting up to .* 1 GPU; free now: .* 0 of 0 GPUs", job.log)
    assert gpu == "device 'cuda' was asked for, but torch sees no GPU here"
    assert too_many == "2 workers cannot fit: the GPUs hold 1"
    assert never.startswith("after 2 s the cluster has no room for 1 worker with 8 CPU")


def test_doctor_checks_the_nodes_that_it_brings_up(submit, toy_arguments):
    storage, offline = f"{toy_arguments.uri}/runs", {"HF_HUB_OFFLINE": "1"}
    job = submit("dvcray", "doctor", "--storage", storage, variables=offline)
    assert job.exit_status() == 0
    passed = set(re.findall(r"^ok +(\w+)[^:]*: ([\w-]+):", job.log, re.MULTILINE))
    on_nodes = ("versions", "storage", "hub", "PDVC", "PDVC-plus", "SGR", "tuner")
    on_nodes += ("describer", "writer", "Whisper")
    others = {("driver", "storage"), ("driver", "MLflow"), ("workers", "collective")}
    assert passed == others | {("node", name) for name in on_nodes}


def test_predict_reads_videos_from_s3_and_resumes_there(
    cluster, footage, upload, no_ray, tmp_path, monkeypatch, caplog
):
    for name, value in cluster.environment.items():
        if name.startswith("AWS_"):
            monkeypatch.setenv(name, value)
    (folder := tmp_path / "footage").mkdir()
    video = shutil.copy(footage / "videos" / "val1.mp4", folder)
    (folder / "broken.mp4").write_text("no video")
    uri, options = upload(folder), {"overrides": footage.tiny, "precision": "float32"}
    checksum = Location.of(video).sampled_checksum()
    assert Location(f"{uri}/val1.mp4").sampled_checksum() == checksum != ""
    out = f"{uri}-labels.json"
    assert [each.path for each in dvcray.predict("pretrained", uri, out, **options).failed] == [
        f"{uri}/broken.mp4"
    ]
    Location(f"{uri}/broken.mp4").delete()
    caplog.set_level("INFO", "dvcray")
    assert dvcray.predict("pretrained", uri, out, **options).failed == ()
    assert "Nothing is new or changed" in caplog.text
    assert read_predictions(out) == dvcray.caption(video, **options).events
    assert not any(info.is_file for _, info in Location(f"{out}.partial").children(recursive=True))

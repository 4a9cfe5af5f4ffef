import re

import psutil
import pytest
import safetensors.torch
import torch

pytestmark = pytest.mark.cluster

# Enough that even a fast machine is still training when the last fault comes.
NUM_EPOCHS = 150


def run_named(mlflow, name):
    experiment = mlflow.get_experiment_by_name("dvcray").experiment_id
    [run] = mlflow.search_runs([experiment], f"run_name = '{name}'")
    return run


def last_weights(mlflow, name):
    run_id = run_named(mlflow, name).info.run_id
    return safetensors.torch.load_file(
        mlflow.download_artifacts(run_id, "checkpoints/last.safetensors")
    )


def training_workers(cluster):
    family = [p for node in ("head", "worker") for p in cluster.processes[node].children(True)]
    alive = (process for process in family if process.status() != psutil.STATUS_ZOMBIE)
    return [process for process in alive if process.name().startswith("ray::RayTrainW")]


def test_a_run_that_meets_every_fault_ends_as_an_unbroken_one(
    cluster, submit, toy_arguments, mlflow
):
    def train(name):
        arguments = toy_arguments({"name": name, "trainer.epochs": NUM_EPOCHS})
        return submit("dvcray", "train", "small/pdvc", *arguments)

    assert train("unbroken").exit_status() == 0

    job = train("broken")
    job.wait_for("Epoch")
    job.driver.kill()
    assert job.exit_status() != 0

    job = train("broken")
    job.wait_for("Resuming.*Epoch")
    job.stop()
    job.exit_status()
    assert run_named(mlflow, "broken").info.status == "KILLED"

    job = train("broken")
    job.wait_for("Resuming.*on 2 nodes.*Epoch")
    training_workers(cluster)[-1].kill()
    job.wait_for("restart 1 of 2[^\n]*process crashed or was killed.*on 2 nodes.*Epoch")
    cluster.end("worker")
    try:
        job.wait_for("restart 2 of 2.*Device: [^\n]*thread\n.*Epoch")
        cluster.end("mlflow")
        job.wait_for("will be recorded when it is back.*Epoch.*Waiting up to")
    finally:
        cluster.start_worker()
        if "mlflow" not in cluster.processes:
            cluster.start_mlflow()
            cluster.wait_for_mlflow()
    assert job.exit_status() == 0

    assert not re.search("Epoch +1/", job.log)
    run = run_named(mlflow, "broken")
    steps = [point.step for point in mlflow.get_metric_history(run.info.run_id, "val/f1")]
    assert (run.info.status, steps) == ("FINISHED", list(range(1, NUM_EPOCHS + 1)))
    weights = [last_weights(mlflow, name) for name in ("broken", "unbroken")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import ray
from ray.train.torch import TorchTrainer

from dvcray.distributed.capacity import cluster_capacity
from dvcray.distributed.planning import plan_workers
from dvcray.distributed.trainer import make_trainer


def test_an_embedded_ray_is_private_and_leaves_the_process_as_it_was(ray_cluster):
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    assert ray.get(ray.remote(lambda: os.environ["HOME"]).remote()) == str(Path.home())
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    # Only this file keeps the head from asking the clouds' metadata addresses where it is.
    [head] = [child for child in psutil.Process().children() if child.name() == "gcs_server"]
    assert (Path(head.environ()["HOME"]) / "ray_bootstrap_config.yaml").read_text() == "{}"
    assert head.environ()["RAY_USAGE_STATS_ENABLED"] == "0"


def test_a_trainer_leaves_out_the_cleaner_that_would_wait_for_an_absent_server(
    ray_cluster, tmp_path
):
    trainer = make_trainer(print, plan_workers(cluster_capacity(), "cpu", 1), str(tmp_path))
    ours, rays = (
        trainer._create_default_callbacks(),
        TorchTrainer._create_default_callbacks(trainer),
    )
    assert {type(each).__name__ for each in rays} - {type(each).__name__ for each in ours} == {
        "PlacementGroupCleanerCallback"
    }


TWO_SESSIONS = """
import os, time, ray, torch
from pathlib import Path
from dvcray.distributed.session import ray_session
from ray._raylet import AuthenticationTokenLoader

def settings():
    return {name: value for name, value in os.environ.items() if "RAY_" in name or name == "HOME"}

def warn_driver():
    '''As a raylet does, of too many processes for instance. Then it waits for the log.'''
    worker = ray._private.worker.global_worker
    ray._private.utils.publish_error_to_driver("any", "from Ray", worker.gcs_client)
    newest = max(Path(os.environ["DVCRAY_WORKSPACE"]).glob(f"logs/*-{os.getpid()}.log"))
    deadline = time.monotonic() + 30
    while "from Ray" not in newest.read_text():
        assert time.monotonic() < deadline
        time.sleep(0.1)

# Ray's own detection then reports a GPU, as it does on an Apple laptop.
from ray._private.accelerators.apple_gpu import AppleGPUAcceleratorManager as Apple
Apple._is_apple_silicon = Apple._is_metal_gpu_available = staticmethod(lambda: True)
Apple._get_apple_chip_type = staticmethod(lambda: "M2")
assert Apple.get_current_node_num_accelerators() == 1

before = settings()
for _ in range(2):
    with ray_session():
        assert ray.get(ray.remote(lambda: 1).remote()) == 1
        assert ("GPU" in ray.cluster_resources()) == torch.cuda.is_available()
        warn_driver()
    assert settings() == before, settings()
assert ray._private.ray_constants.ENABLE_RAY_CLUSTER
os.environ["RAY_AUTH_TOKEN"] = "of-my-cluster"
assert AuthenticationTokenLoader.instance().get_raw_token() == "of-my-cluster"
"""


@pytest.mark.ray
def test_an_embedded_ray_prints_no_warning_counts_torchs_gpus_and_takes_its_token_with_it():
    clean = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    done = subprocess.run([sys.executable, "-c", TWO_SESSIONS], env=clean, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b""), done.stderr.decode()


def test_workers_always_leave_ray_data_a_cpu(ray_cluster):
    for count in (None, 1, 2):
        plan = plan_workers(cluster_capacity(), "cpu", count)
        assert plan.num_workers * plan.cpus_per_worker <= ray.cluster_resources()["CPU"] - 1

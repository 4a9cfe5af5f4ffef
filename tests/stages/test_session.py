import os
import signal
from pathlib import Path

import psutil
import ray

from dvcray.stages.resources import plan_workers


def test_an_embedded_ray_is_private_and_leaves_the_process_as_it_was(ray_cluster):
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    assert ray.get(ray.remote(lambda: os.environ["HOME"]).remote()) == str(Path.home())
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    # Only this file keeps the head from asking the clouds' metadata addresses where it is.
    [head] = [child for child in psutil.Process().children() if child.name() == "gcs_server"]
    assert (Path(head.environ()["HOME"]) / "ray_bootstrap_config.yaml").read_text() == "{}"
    assert head.environ()["RAY_USAGE_STATS_ENABLED"] == "0"


def test_workers_always_leave_ray_data_a_cpu(ray_cluster):
    for count in (None, 1, 2):
        plan = plan_workers("cpu", count)
        assert plan.num_workers * plan.cpus_per_worker <= ray.cluster_resources()["CPU"] - 1

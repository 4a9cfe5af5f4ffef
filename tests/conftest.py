import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
# The models are tiny, and test processes run side by side.
os.environ.setdefault("OMP_NUM_THREADS", "1")
SITE = str(Path(__file__).with_name("site"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [SITE, os.environ.get("PYTHONPATH")]))


@pytest.fixture(scope="session", autouse=True)
def private_workspace(tmp_path_factory):
    """Keeps the tests away from the developer's own cluster, MLflow server and runs."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
            patch.delenv(name, raising=False)
        patch.setenv("DVCRAY_WORKSPACE", str(tmp_path_factory.mktemp("workspace")))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("DVCRAY_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the measuring data is absent; DVCRAY_TEST_DATA names its folder")
    return folder


@pytest.fixture(scope="session")
def ray_cluster(private_workspace):
    """One embedded Ray for all the tests that need it."""
    from dvcray.distributed.session import ray_session

    with ray_session():
        yield


@pytest.fixture
def no_ray():
    from tests.local import without_ray

    with without_ray():
        yield


@pytest.fixture(scope="session")
def run_cli(private_workspace):
    """Runs `dvcray ARGUMENTS...` in a process of its own."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "dvcray", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    return run


@pytest.fixture
def toy(tmp_path):
    from tests.toy_set import ToySet

    return ToySet.make(tmp_path / "toy")


@pytest.fixture(scope="session")
def footage(tmp_path_factory, private_workspace):
    from tests.footage import Footage

    return Footage.make(tmp_path_factory.mktemp("footage"))


def pytest_itemcollected(item):
    if "ray_cluster" in item.fixturenames:
        item.add_marker(pytest.mark.ray)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")

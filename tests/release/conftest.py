import filecmp
import json
import shutil
import tarfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from filelock import FileLock

from tests.release.checks import RELEASES
from tests.release.record import data_of, run_command


@dataclass(frozen=True)
class Release:
    """What one release stored, unpacked far from where it was written."""

    version: str
    stored: Path

    @property
    def data(self):
        return data_of(self.version)

    def recorded(self, name):
        return json.loads((Path(__file__).parent / self.version / f"{name}.json").read_text())

    def printed(self, beginning):
        """What the release printed for the one command that begins so."""
        [found] = [v for k, v in self.recorded("printed").items() if k.startswith(beginning)]
        return found

    def run(self, command):
        return run_command(command, self.data, self.stored)

    def losses(self, run_id):
        """A run's loss at each epoch, as MLflow's own client reads it."""
        from mlflow import MlflowClient

        client = MlflowClient(f"sqlite:///{self.stored}/workspace/mlflow.db")
        return [point.value for point in client.get_metric_history(run_id, "train/loss_total")]


def _mend(source, destination):
    if not (Path(destination).is_file() and filecmp.cmp(source, destination, shallow=False)):
        shutil.copy(source, destination)
    # A table knows a video by its size and time.
    shutil.copystat(source, destination)


@pytest.fixture(params=RELEASES)
def version(request):
    return request.param


@pytest.fixture(scope="session")
def unpack(tmp_path_factory):
    @cache
    def unpack(version):
        folder = tmp_path_factory.mktemp("release")
        with tarfile.open(Path(__file__).parent / version / "stored.tar.xz") as archive:
            archive.extractall(folder, filter="data")
        release = Release(version, folder / "stored")
        # The upgrade step in docs/reference.md: that recipe is shipped under another name.
        if version == "0.1.0":
            file = folder / "data" / "sgr.yaml"
            file.write_text(file.read_text().replace("small/sgr", "small/sgr-paper"))
        # Another test process may be reading it, so a file that is there already stays.
        with FileLock(f"{release.data}.lock"):
            shutil.copytree(folder / "data", release.data, copy_function=_mend, dirs_exist_ok=True)
        return release

    return unpack


@pytest.fixture
def unpacked(unpack, version):
    return unpack(version)


@pytest.fixture
def release(unpacked, tmp_path, monkeypatch):
    """A copy that the test may change."""
    stored = shutil.copytree(unpacked.stored, tmp_path / "stored")
    monkeypatch.setenv("DVCRAY_WORKSPACE", str(stored / "workspace"))
    return Release(unpacked.version, stored)

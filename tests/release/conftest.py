import filecmp
import json
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock

from tests.release import surface

RELEASES = sorted(folder.name for folder in Path(__file__).parent.glob("[0-9]*"))


@dataclass(frozen=True)
class Release:
    """What one release stored, unpacked far from where it was written."""

    version: str
    stored: Path

    @property
    def data(self):
        return Path(f"/tmp/dvcray-{self.version}")

    def recorded(self, name):
        return json.loads((Path(__file__).parent / self.version / f"{name}.json").read_text())

    def printed(self, beginning):
        """What the release printed for the one command that begins so."""
        [found] = [v for k, v in self.recorded("printed").items() if k.startswith(beginning)]
        return found

    def run(self, command):
        places = {"data": self.data, "stored": self.stored, "scratch": self.stored.parent}
        return surface.printed_json(*(word.format(**places) for word in command.split()))


def _mend(source, destination):
    if not (Path(destination).is_file() and filecmp.cmp(source, destination, shallow=False)):
        shutil.copy(source, destination)


@pytest.fixture(scope="package", params=RELEASES)
def unpacked(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(Path(__file__).parent / request.param / "stored.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    release = Release(request.param, folder / "stored")
    # The upgrade step in docs/sgr.md: that recipe is shipped, unchanged, under another name.
    if request.param == "0.1.0":
        file = folder / "data" / "sgr.yaml"
        file.write_text(file.read_text().replace("small/sgr", "small/sgr-paper"))
    # Another test process may be reading it, so a file that is there already stays.
    with FileLock(f"{release.data}.lock"):
        shutil.copytree(folder / "data", release.data, copy_function=_mend, dirs_exist_ok=True)
    return release


@pytest.fixture
def release(unpacked, tmp_path, monkeypatch):
    """A copy that the test may change."""
    stored = shutil.copytree(unpacked.stored, tmp_path / "stored")
    monkeypatch.setenv("DVCRAY_WORKSPACE", str(stored / "workspace"))
    return Release(unpacked.version, stored)

"""Records what a release stores and offers, as the fixtures that later versions are held to.

    python -m tests.release.record tests/release/VERSION

The release's code must be first on the path. The folder's name gives the version, and so the script
to follow, such as `record_0_2_0.py`. A script stores what no earlier release's fixtures hold.
"""

import importlib
import json
import logging
import os
import shutil
import sys
import tarfile
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import yaml

import dvcray
from tests.release import surface


def script_of(version):
    return importlib.import_module(f"tests.release.record_{version.replace('.', '_')}")


def data_of(version):
    """A run's identity includes the paths of its data, so tests put the data back in this place."""
    return Path(f"/tmp/dvcray-{version}")


def run_command(command, data, stored):
    places = {"data": data, "stored": stored, "scratch": stored.parent}
    return surface.printed_json(*(word.format(**places) for word in command.split()))


@dataclass(frozen=True)
class Recorder:
    out: Path
    stored: Path
    printed: dict = field(default_factory=dict)

    @property
    def data(self):
        return data_of(self.out.name)

    def run(self, command):
        self.printed[command] = run_command(command, self.data, self.stored)

    def write_configs(self, configs):
        for name, config in configs.items():
            text = json.dumps({"name": name} | config).replace("{data}", str(self.data))
            (self.data / f"{name}.yaml").write_text(yaml.safe_dump(json.loads(text)))

    def archive(self):
        shutil.rmtree(self.stored / "workspace" / "logs", ignore_errors=True)
        with tarfile.open(self.out / "stored.tar.xz", "w:xz", preset=9) as archive:
            archive.add(self.data, "data")
            archive.add(self.stored, "stored")


@contextmanager
def interrupted_at(text):
    def interrupt(record):
        if record.getMessage().startswith(text):
            raise KeyboardInterrupt
        return True

    [handler] = logging.getLogger("dvcray").handlers
    handler.addFilter(interrupt)
    with suppress(KeyboardInterrupt):
        yield
        raise AssertionError(f"{text!r} was never logged")
    handler.removeFilter(interrupt)


def record(out, scratch):
    recorder = Recorder(out, scratch / "stored")
    os.environ["DVCRAY_WORKSPACE"] = str(recorder.stored / "workspace")
    shutil.rmtree(recorder.data, ignore_errors=True)
    out.mkdir(exist_ok=True)
    script_of(out.name).record(recorder)
    curves = {
        index.parents[2].name.rpartition("-")[0]: [
            epoch["figures"]["loss_total"]
            for epoch in json.loads(index.read_text())["state"]["history"]
        ]
        for index in sorted(recorder.stored.glob("workspace/runs/*/1/checkpoints/checkpoints.json"))
    }
    offered = {
        "commands": surface.commands(),
        "signatures": surface.signatures(),
        "results": surface.result_attributes(),
    }
    files = {"printed": recorder.printed, "losses": curves, "surface": offered}
    for name, content in files.items():
        (out / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")


if __name__ == "__main__":
    with dvcray.program(), tempfile.TemporaryDirectory(prefix="dvcray-") as folder:
        record(Path(sys.argv[1]), Path(folder))

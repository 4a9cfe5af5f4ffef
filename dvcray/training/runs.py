"""A run's folder in storage. The same config and data lead to the same folder."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass
from typing import Self

from dvcray.json_files import read_json, require_format, write_json
from dvcray.storage import Location
from dvcray.training.checkpoints import Checkpoints
from dvcray.training.config import RunConfig

_FORMAT, _FORMAT_VERSION = "dvcray run", 1


def run_key(config: RunConfig, data_fingerprint: str) -> str:
    identity = json.dumps([dataclasses.asdict(config), data_fingerprint], sort_keys=True)
    return hashlib.sha256(identity.encode()).hexdigest()[:12]


@dataclass(frozen=True)
class RunFolder:
    """`STORAGE/NAME-KEY/ATTEMPT`. A fresh start adds an attempt; otherwise the newest is used."""

    location: Location

    @classmethod
    def find(cls, config: RunConfig, data_fingerprint: str, fresh: bool) -> Self:
        parent = config.storage_location / f"{config.name}-{run_key(config, data_fingerprint)}"
        attempts = [int(child.name) for child, _ in parent.children() if child.name.isdecimal()]
        return cls(parent / str(max(max(attempts, default=0) + fresh, 1)))

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.location / "checkpoints")

    def mlflow_run_id(self) -> str | None:
        file = self.location / "run.json"
        if not file.is_file():
            return None
        document = read_json(file)
        require_format(document, _FORMAT, _FORMAT_VERSION, file)
        return str(document["mlflow_run_id"])

    def remember(self, mlflow_run_id: str) -> None:
        header = {"format": _FORMAT, "format_version": _FORMAT_VERSION}
        write_json(self.location / "run.json", header | {"mlflow_run_id": mlflow_run_id})

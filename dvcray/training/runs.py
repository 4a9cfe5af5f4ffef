"""A run's folder in storage. The same config and data lead to the same folder."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, Self

from dvcray.identity import stable_dict
from dvcray.json_files import read_json, require_format, write_json
from dvcray.lock import Claim, WriterLock
from dvcray.storage import Location
from dvcray.training.checkpoints import Checkpoints
from dvcray.training.config import RunConfig
from dvcray.workspace import make_workspace

_FORMAT, _FORMAT_VERSION = "dvcray run", 1


def run_key(config: RunConfig, data_fingerprint: str) -> str:
    identity = json.dumps([stable_dict(config), data_fingerprint], sort_keys=True)
    return hashlib.sha256(identity.encode()).hexdigest()[:12]


@dataclass(frozen=True)
class RunFolder:
    """`STORAGE/NAME-KEY/ATTEMPT`. A fresh start adds an attempt; otherwise the newest is used."""

    subject: ClassVar[str] = "run"

    location: Location
    claim: Claim

    @classmethod
    @contextmanager
    def locked(cls, config: RunConfig, data_fingerprint: str, fresh: bool) -> Iterator[Self]:
        """The folder, which for the length of the block no other job may write."""
        make_workspace()
        parent = config.storage_location / f"{config.name}-{run_key(config, data_fingerprint)}"
        attempts = [int(child.name) for child, _ in parent.children() if child.name.isdecimal()]
        location = parent / str(max(max(attempts, default=0) + fresh, 1))
        lock = WriterLock(location, cls.subject)
        lock.acquire()
        try:
            yield cls(location, lock.claim)
        finally:
            lock.release()

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.location / "checkpoints", self.claim)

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

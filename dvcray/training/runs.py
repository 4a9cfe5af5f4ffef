"""A run's folder in storage. The same config and data lead to the same folder."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, Self

from dvcray.config.identity import stable_dict
from dvcray.storage.formats import StoredFormat
from dvcray.storage.location import Location
from dvcray.storage.lock import Claim, WriterLock
from dvcray.storage.workspace import make_workspace
from dvcray.training.checkpoints import Checkpoints
from dvcray.training.config import RunConfig

_FORMAT = StoredFormat("dvcray run", 1)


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
        return str(_FORMAT.read(file)["mlflow_run_id"])

    def remember(self, mlflow_run_id: str) -> None:
        _FORMAT.write(self.location / "run.json", {"mlflow_run_id": mlflow_run_id})

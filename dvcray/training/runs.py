"""A run's folder in storage. The same config and data lead to the same folder."""

import hashlib
import json
import logging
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

log = logging.getLogger(__name__)

_FILE = "run.json"
_FORMAT = StoredFormat("dvcray run", 1)


def run_key(config: RunConfig, data_fingerprint: str) -> str:
    identity = json.dumps([stable_dict(config), data_fingerprint], sort_keys=True)
    return hashlib.sha256(identity.encode()).hexdigest()[:12]


def keeps_former_split(config: RunConfig, fingerprint: str, former_fingerprint: str) -> bool:
    """Whether an earlier release began this run with another split, and `--fresh` has not since."""
    if fingerprint == former_fingerprint:
        return False
    own, former = (_attempt(config, each) / _FILE for each in (fingerprint, former_fingerprint))
    if own.is_file() or not former.is_file() or _FORMAT.read(former).get("prefers_reviewed"):
        return False
    log.info(
        "An earlier release began this with model-labelled videos among the held-out ones, and it "
        "keeps that split; --fresh would hold out people's labels"
    )
    return True


def _attempt(config: RunConfig, data_fingerprint: str, fresh: bool = False) -> Location:
    parent = config.storage_location / f"{config.name}-{run_key(config, data_fingerprint)}"
    attempts = [int(child.name) for child, _ in parent.children() if child.name.isdecimal()]
    return parent / str(max(max(attempts, default=0) + fresh, 1))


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
        location = _attempt(config, data_fingerprint, fresh)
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
        file = self.location / _FILE
        if not file.is_file():
            return None
        return str(_FORMAT.read(file)["mlflow_run_id"])

    def remember(self, mlflow_run_id: str) -> None:
        file = self.location / _FILE
        # A run of an earlier release stays one, even if it is recorded in MLflow again.
        is_new = not file.is_file() or bool(_FORMAT.read(file).get("prefers_reviewed"))
        _FORMAT.write(file, {"mlflow_run_id": mlflow_run_id, "prefers_reviewed": is_new})

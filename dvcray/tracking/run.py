"""One MLflow run, written by the driver alone."""

import json
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import yaml
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run
from mlflow.exceptions import MlflowException

from dvcray.config.files import flattened
from dvcray.storage.location import Location
from dvcray.storage.lock import LockLostError
from dvcray.storage.workspace import workspace
from dvcray.tracking.database import IN_WORKSPACE_TAG
from dvcray.tracking.store import StoreDownError, connect, explained, is_own_store


class TrackedRun:
    def __init__(self, client: MlflowClient, run_id: str) -> None:
        self.client = client
        self.id = run_id

    @classmethod
    def reopen(cls, run_id: str | None) -> Self | None:
        """Opens a run. Gives None if the store does not have it, or the user deleted it."""
        if run_id is None:
            return None
        client = connect(create=True)
        with explained(f"run {run_id}"):
            try:
                alive = client.get_run(run_id).info.lifecycle_stage == "active"
            except MlflowException as error:
                if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                    raise
                alive = False
        return cls(client, run_id) if alive else None

    @classmethod
    def create(
        cls,
        experiment: str,
        name: str,
        config: Mapping[str, Any],
        tags: Mapping[str, str],
        as_params: bool = True,
    ) -> Self:
        """Creates a run, or reuses the child run that a killed driver left unrecorded."""
        client = connect(create=True)
        with explained(f"experiment {experiment!r}"):
            experiment_id = _experiment_id(client, experiment)
            run = _child_with(client, experiment_id, tags) or client.create_run(
                experiment_id, None, dict(tags), name
            )
            client.log_dict(run.info.run_id, json.loads(json.dumps(config)), "config.yaml")
        tracked = cls(client, run.info.run_id)
        if as_params:
            tracked.log_params(config)
        return tracked

    @contextmanager
    def running(self) -> Iterator[None]:
        """Marks the run as finished, killed or failed by how the block ends."""
        self.set_status("RUNNING")
        try:
            yield
        except LockLostError:
            raise
        except BaseException as error:
            with suppress(StoreDownError):
                self.set_status("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
            raise
        self.set_status("FINISHED")

    def set_status(self, status: str) -> None:
        if isinstance(interrupt := sys.exception(), KeyboardInterrupt):
            # A write that Ctrl-C cut short keeps SQLite locked while its frames hold the cursor.
            traceback.clear_frames(interrupt.__traceback__)
        with explained(f"run {self.id}"):
            if status == "RUNNING":
                self.client.update_run(self.id, status=status)
            else:
                self.client.set_terminated(self.id, status)

    def log_params(self, values: Mapping[str, Any]) -> None:
        texts = {
            k: v if isinstance(v, str) else json.dumps(v) for k, v in flattened(values).items()
        }
        with explained(f"run {self.id}"):
            self.client.log_batch(self.id, params=[Param(*pair) for pair in texts.items()])

    def last_step(self, metric: str) -> int:
        history = self.client.get_metric_history(self.id, metric)
        return max((point.step for point in history), default=0)

    def log_metrics(self, metrics: Mapping[str, float], step: int) -> None:
        now_ms = int(time.time() * 1000)
        points = [Metric(name, value, now_ms, step) for name, value in metrics.items()]
        self.client.log_batch(self.id, metrics=points)

    def tag(self, name: str) -> str | None:
        value: str | None = self.client.get_run(self.id).data.tags.get(name)
        return value

    def set_tag(self, name: str, value: str) -> None:
        self.client.set_tag(self.id, name, value)

    @contextmanager
    def new_artifacts(self) -> Iterator[Location]:
        """Yields an empty folder, whose files are uploaded when the block ends."""
        with tempfile.TemporaryDirectory(prefix="dvcray-") as scratch:
            yield Location.of(scratch)
            self.client.log_artifacts(self.id, scratch)

    def read_config(self) -> Any:
        with tempfile.TemporaryDirectory(prefix="dvcray-") as scratch:
            file = self.client.download_artifacts(self.id, "config.yaml", scratch)
            return yaml.safe_load(Path(file).read_bytes())


def _child_with(client: MlflowClient, experiment_id: str, tags: Mapping[str, str]) -> Run | None:
    if not (parent := tags.get("mlflow.parentRunId")):
        return None
    query = f"tags.mlflow.parentRunId = '{parent}' and attributes.status = 'RUNNING'"
    children = client.search_runs([experiment_id], query)
    return next((run for run in children if tags.items() <= run.data.tags.items()), None)


def _experiment_id(client: MlflowClient, name: str) -> str:
    if (experiment := client.get_experiment_by_name(name)) is None:
        # MLflow's own default is a folder under whichever directory the command ran in.
        artifacts = (workspace() / "artifacts").as_uri() if is_own_store() else None
        tags = {IN_WORKSPACE_TAG: "true"} if artifacts else None
        try:
            return str(client.create_experiment(name, artifacts, tags))
        except MlflowException:
            # Another run may have made it just now.
            if (experiment := client.get_experiment_by_name(name)) is None:
                raise
    return str(experiment.experiment_id)

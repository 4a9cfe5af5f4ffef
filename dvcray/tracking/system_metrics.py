"""Samples each training node's CPU, memory and GPUs, if MLflow's own switch asks for it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from dvcray.tracking.store import tracking_uri


@dataclass(frozen=True)
class SystemMetrics:
    """Made on the driver. These are the only records that a worker writes to MLflow itself."""

    run_id: str
    tracking_uri: str

    @classmethod
    def of(cls, run_id: str | None) -> Self | None:
        switch = os.environ.get("MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING", "")
        return cls(run_id, tracking_uri()) if run_id and switch.lower() in ("true", "1") else None

    @contextmanager
    def sampling(self, node_rank: int) -> Iterator[None]:
        from mlflow.system_metrics.system_metrics_monitor import SystemMetricsMonitor

        monitor = SystemMetricsMonitor(
            self.run_id,
            resume_logging=True,
            node_id=f"node{node_rank}",
            tracking_uri=self.tracking_uri,
        )
        monitor.start()
        try:
            yield
        finally:
            monitor.finish()

"""`doctor`: checks a machine or a cluster before real work finds its faults."""

import logging
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from dvcray.distributed.doctor_job import STORAGE_REMEDY, check_cluster
from dvcray.distributed.session import ray_session
from dvcray.errors import DvcrayError, InputError
from dvcray.runtime.checks import Check, run_check
from dvcray.runtime.choices import require_choices
from dvcray.storage.location import Location, PathLike
from dvcray.storage.workspace import is_thrown_away, workspace
from dvcray.tracking import probe

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DoctorResult:
    checks: list[Check]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def to_json(self) -> dict[str, Any]:
        return {"passed": self.passed} | asdict(self)


def doctor(
    *, storage: PathLike | None = None, device: str = "auto", workers: int | None = None
) -> DoctorResult:
    """Check storage, MLflow, each node's versions, device and models, and a collective.

    `storage` is where runs will keep their checkpoints. It brings up `workers` workers, by default
    two, and checks the nodes that are then up. A failed check is a result, not an error.
    """
    require_choices(device, "auto")
    folder = Location.of(storage or workspace() / "runs")
    file = folder / f".doctor-{uuid.uuid4().hex}"
    log.info("Checking storage and MLflow")
    writes = partial(_check_storage, file, is_named=storage is not None)
    checks = [written := run_check("driver", "storage", writes, STORAGE_REMEDY)]
    checks.append(run_check("driver", "MLflow", probe.probe_mlflow, probe.REMEDY))
    try:
        with ray_session():
            checks.extend(check_cluster(device, workers, file if written.passed else None))
    except DvcrayError as error:
        remedy = "Check RAY_ADDRESS, its token, and the autoscaler's log in `ray status`"
        checks.append(Check("driver", "Ray", False, str(error), remedy))
    finally:
        with suppress(DvcrayError, OSError):
            if written.passed:
                file.delete()
    return DoctorResult(checks)


def _check_storage(file: Location, is_named: bool) -> str:
    if not is_named and is_thrown_away():
        raise InputError("the default is in this job's working directory, which Ray deletes")
    file.write_bytes(content := uuid.uuid4().bytes)
    if file.read_bytes() != content:
        raise InputError(f"{file} came back changed")
    return f"wrote and read a file in {file.uri.rpartition('/')[0]}"

"""Checks that MLflow's store takes a run and an artifact, and gives them back."""

import tempfile
import uuid
from pathlib import Path

from dvcray.tracking.run import TrackedRun
from dvcray.tracking.store import explained, shown_uri

REMEDY = (
    "Set MLFLOW_TRACKING_URI on every node to a server that it can reach, and list that name in "
    "the server's --allowed-hosts"
)


def probe_mlflow() -> str:
    """Leaves only a deleted run, in the experiment `dvcray-doctor`."""
    mark = uuid.uuid4().hex
    run = TrackedRun.create("dvcray-doctor", "probe", {"mark": mark}, {})
    with explained("the probe"), tempfile.TemporaryDirectory(prefix="dvcray-") as scratch:
        try:
            file = run.client.download_artifacts(run.id, "config.yaml", scratch)
            if mark not in Path(file).read_text():
                raise ValueError("an artifact came back changed")
        finally:
            run.set_status("FINISHED")
            run.client.delete_run(run.id)
    return f"wrote and read a run and an artifact in {shown_uri()}"

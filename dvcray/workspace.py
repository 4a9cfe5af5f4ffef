"""The folder that holds a user's runs, logs and local MLflow store."""

import os
from pathlib import Path


def workspace() -> Path:
    """`DVCRAY_WORKSPACE`, or `./dvcray-runs`. It may not exist yet."""
    return Path(os.environ.get("DVCRAY_WORKSPACE") or "dvcray-runs").expanduser().absolute()

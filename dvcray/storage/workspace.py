"""The folder that holds a user's runs, logs and local MLflow store."""

import os
from pathlib import Path

from dvcray.errors import InputError


def workspace() -> Path:
    """`DVCRAY_WORKSPACE`, or `./dvcray-runs`. It may not exist yet."""
    return Path(os.environ.get("DVCRAY_WORKSPACE") or "dvcray-runs").expanduser().absolute()


def is_thrown_away() -> bool:
    """Whether it lies in a Ray job's working directory, which Ray deletes after the job."""
    return "working_dir_files" in workspace().parts


def log_folder() -> Path:
    """Gives the workspace's `logs`, or Ray's own on this node if the workspace will be deleted."""
    sessions = (each.parent for each in workspace().parents if each.name == "runtime_resources")
    session = next(sessions, None) if is_thrown_away() else None
    return (session or make_workspace()) / "logs"


def make_workspace() -> Path:
    try:
        (workspace() / "logs").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{workspace()}: the workspace cannot be made: {error.strerror}; "
            "set DVCRAY_WORKSPACE to a folder that you can write to"
        ) from None
    return workspace()

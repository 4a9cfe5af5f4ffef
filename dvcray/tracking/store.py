"""Which MLflow store to use, and its errors in our terms."""

import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from dvcray.errors import InputError
from dvcray.storage.workspace import is_thrown_away, make_workspace, workspace
from dvcray.tracking.database import create_database, follow_move, sqlite_uri

if TYPE_CHECKING:
    from mlflow import MlflowClient


class StoreDownError(InputError):
    """The store could not be reached, or failed for reasons of its own."""


def is_own_store() -> bool:
    return not os.environ.get("MLFLOW_TRACKING_URI")


def tracking_uri() -> str:
    """`MLFLOW_TRACKING_URI`, or SQLite in the workspace."""
    return os.environ.get("MLFLOW_TRACKING_URI") or sqlite_uri(workspace() / "mlflow.db")


def shown_uri() -> str:
    """The tracking URI with no user name or password."""
    uri = tracking_uri()
    credentials, at, _ = urlsplit(uri).netloc.rpartition("@")
    return uri.replace(credentials + at, "", 1)


def connect(create: bool = False) -> "MlflowClient":
    from mlflow import MlflowClient

    if create:
        if is_own_store() and is_thrown_away():
            raise InputError(
                "the runs would be recorded in this job's working directory, which Ray deletes; "
                "set MLFLOW_TRACKING_URI, or DVCRAY_WORKSPACE to a folder that lasts"
            )
        make_workspace()
    else:
        _require_store()
    with explained("MLflow"):
        _prepare_database()
        registry_uri = os.environ.get("MLFLOW_REGISTRY_URI") or tracking_uri()
        return MlflowClient(tracking_uri(), registry_uri)


@contextmanager
def explained(subject: str) -> Iterator[None]:
    from botocore.exceptions import ConnectionError, HTTPClientError
    from mlflow.exceptions import MlflowException

    try:
        yield
    except (ConnectionError, HTTPClientError) as error:
        raise StoreDownError(f"{subject}: its artifacts' S3 does not answer: {error}") from None
    except MlflowException as error:
        is_down = error.error_code in ("INTERNAL_ERROR", "TEMPORARILY_UNAVAILABLE")
        cause = error.message.replace(tracking_uri(), shown_uri())
        if cause.startswith("API request to") and is_down:
            cause = "the server does not answer"
        kind = StoreDownError if is_down else InputError
        raise kind(f"{subject}: {cause} (the store is {shown_uri()})") from None


def ui_command(port: int) -> list[str]:
    """Serves the store's pages to this machine alone."""
    _require_store()
    _prepare_database()
    store = ["--backend-store-uri", tracking_uri(), "--no-serve-artifacts"]
    store += ["--default-artifact-root", (workspace() / "artifacts").as_uri()]
    address = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    return [sys.executable, "-m", "mlflow", "server", *store, *address]


def _prepare_database() -> None:
    if not tracking_uri().startswith("sqlite:///"):
        return
    database = Path(unquote(urlsplit(tracking_uri()).path[1:])).absolute()
    artifacts = database.with_name("artifacts")
    try:
        create_database(database)
        if is_own_store() or artifacts.is_dir():
            follow_move(database, artifacts)
    except (OSError, sqlite3.Error) as error:
        raise InputError(f"{database}: MLflow's store cannot be opened: {error}") from None


def _require_store() -> None:
    if is_own_store() and not (workspace() / "mlflow.db").is_file():
        raise InputError(
            f"{workspace()} has no runs yet. Train here, or set DVCRAY_WORKSPACE or "
            "MLFLOW_TRACKING_URI to where the runs are"
        )

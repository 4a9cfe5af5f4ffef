"""Looks after a store that is a SQLite file: its creation, and its paths after a move."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

_SECONDS_TO_WAIT_FOR_A_WRITER = 60
_COLUMNS_WITH_URIS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def sqlite_uri(database: Path) -> str:
    return f"sqlite:///{quote(str(database))}"


def create_database(database: Path) -> None:
    """Builds MLflow's tables aside, so that no job ever opens a half-migrated store."""
    from mlflow import MlflowClient

    if database.exists():
        return
    with (
        FileLock(f"{database}.lock"),
        tempfile.TemporaryDirectory(prefix=".", dir=database.parent) as scratch,
    ):
        if not database.exists():
            draft = Path(scratch) / database.name
            MlflowClient(sqlite_uri(draft)).search_experiments()
            draft.replace(database)


def follow_move(database: Path, artifacts: Path) -> None:
    """MLflow stores absolute paths. This points those of a moved or copied store at `artifacts`."""
    if not os.access(database, os.W_OK):
        return
    here = artifacts.as_uri()
    with closing(sqlite3.connect(database, _SECONDS_TO_WAIT_FOR_A_WRITER)) as store, store:
        roots = store.execute(
            "SELECT DISTINCT artifact_location FROM experiments "
            "WHERE artifact_location LIKE ? AND artifact_location != ?",
            (f"file:%/{artifacts.name}", here),
        ).fetchall()
        for (root,) in roots:
            runs = store.execute(
                "SELECT run_uuid FROM runs JOIN experiments USING (experiment_id) "
                "WHERE artifact_location = ?",
                (root,),
            ).fetchall()
            # An experiment that the user made may keep its artifacts elsewhere on purpose.
            if runs and not any((artifacts / run_id).is_dir() for (run_id,) in runs):
                continue
            for table, column in _COLUMNS_WITH_URIS:
                store.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:root) + 1) "
                    f"WHERE instr({column} || '/', :root || '/') = 1",
                    {"here": here, "root": root},
                )

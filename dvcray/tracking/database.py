"""Looks after a store that is a SQLite file: its creation, and its paths after a move."""

import os
import re
import sqlite3
import tempfile
from contextlib import closing
from itertools import product
from pathlib import Path
from urllib.parse import quote, unquote

from filelock import FileLock

IN_WORKSPACE_TAG = "dvcray.artifacts_in_workspace"
"""Marks an experiment whose artifact location dvcray chose."""

_SECONDS_TO_WAIT_FOR_A_WRITER = 60
# MLflow names folders after an experiment's or a run's id, and makes them only when it writes.
_MLFLOW_ID = re.compile(r"\d*|[0-9a-f]{32}")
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
    """MLflow stores absolute paths. This points those that moved with the store at `artifacts`."""
    if not os.access(database, os.W_OK):
        return
    with closing(sqlite3.connect(database, _SECONDS_TO_WAIT_FOR_A_WRITER)) as store, store:
        for root, (table, column) in product(_former_roots(store, artifacts), _COLUMNS_WITH_URIS):
            rows = store.execute(
                f"SELECT rowid, substr({column}, length(:root) + 1) FROM {table} "
                f"WHERE instr({column} || '/', :root || '/') = 1",
                {"root": root},
            )
            for row, rest in rows.fetchall():
                folder = unquote(rest[1:].partition("/")[0])
                if _MLFLOW_ID.fullmatch(folder) or (artifacts / folder).exists():
                    update = f"UPDATE {table} SET {column} = ? WHERE rowid = ?"
                    store.execute(update, (artifacts.as_uri() + rest, row))


def _former_roots(store: sqlite3.Connection, artifacts: Path) -> list[str]:
    """Finds where `artifacts` used to be. A location that a user chose is never among them."""
    # Releases up to 0.2.0 tagged no experiment, so one of our runs in it is the other sign.
    ours = store.execute(
        "SELECT DISTINCT artifact_location FROM experiments "
        "WHERE artifact_location LIKE ? AND artifact_location != ? AND experiment_id IN ("
        "SELECT experiment_id FROM experiment_tags WHERE key = ? UNION "
        "SELECT experiment_id FROM runs JOIN tags USING (run_uuid) WHERE key = 'dvcray.storage')",
        (f"file:%/{artifacts.name}", artifacts.as_uri(), IN_WORKSPACE_TAG),
    ).fetchall()

    def has_moved(root: str) -> bool:
        runs = store.execute(
            "SELECT run_uuid FROM runs JOIN experiments USING (experiment_id) "
            "WHERE artifact_location = ?",
            (root,),
        ).fetchall()
        return not runs or any((artifacts / run_id).is_dir() for (run_id,) in runs)

    return [root for (root,) in ours if has_moved(root)]

import logging
from contextlib import contextmanager

import pytest

import dvcray
from dvcray import InputError
from dvcray.storage.lock import LockLostError
from dvcray.tracking.store import connect


@contextmanager
def once_logged(text, action):
    """Acts in the middle of a job, when it first logs this."""
    actions, logger = [action], logging.getLogger("dvcray")
    handler = logging.Handler()
    handler.emit = lambda record: text in record.getMessage() and actions and actions.pop()()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@pytest.mark.parametrize(
    ("command", "subject", "moment", "changes"),
    [
        (dvcray.train, "run", "so few videos", {}),
        pytest.param(
            dvcray.sweep,
            "sweep",
            "Trial 1 starts",
            {"sweep.space.model.dropout": {"grid": [0]}},
            marks=pytest.mark.ray,
        ),
    ],
    ids=["train", "sweep"],
)
def test_a_second_job_is_refused_and_one_that_lost_its_lock_writes_no_more(
    toy, request, caplog, command, subject, moment, changes
):
    request.getfixturevalue("no_ray" if subject == "run" else "ray_cluster")
    caplog.set_level(logging.INFO, "dvcray")
    name, storage = f"contested-{subject}", toy.folder / "runs"
    overrides = toy.overrides(changes | {"name": name, "storage": storage})

    def intrude():
        with pytest.raises(InputError, match=f"another job is writing this {subject}"):
            command("small/pdvc", overrides)
        # As a successor does to a job that has stalled. A renewal has only just been written.
        [lock] = storage.glob("*/1/_lock-*")
        lock.unlink()

    with (
        once_logged(moment, intrude),
        pytest.raises(LockLostError, match=f"another took the {subject} over"),
    ):
        command("small/pdvc", overrides)
    assert not list(storage.rglob("checkpoints/*"))
    experiment = connect().get_experiment_by_name("dvcray").experiment_id
    [run] = connect().search_runs([experiment], f"run_name = '{name}'")
    assert run.info.status == "RUNNING", "its status is now the successor's to set"

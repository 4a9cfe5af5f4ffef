import json
import logging
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import ray

import dvcray
from dvcray import InputError
from dvcray.distributed.nodes import free_abandoned_reservations
from dvcray.distributed.tune_job import OBJECTIVE, PROGRESS, REPLAYED, ResumedASHA
from dvcray.sweeps.config import EarlyStopping
from dvcray.sweeps.state import SweepState, Trial
from dvcray.tracking.store import connect
from tests.toy_set import RECIPE_COUNT, TINY_TUNER


def children_of(parent_id):
    client = connect()
    experiment = client.get_run(parent_id).info.experiment_id
    runs = client.search_runs([experiment], f"tags.mlflow.parentRunId = '{parent_id}'")
    return sorted(runs, key=lambda run: run.info.run_name)


def test_chains_share_a_tuner_survive_a_failure_and_register_only_the_winner(toy, no_ray):
    tuner = {f"tuner.{key}": value for key, value in TINY_TUNER.items()}
    tuner |= {"tuner.extends": "small/tuner", "tuner.model.text_encoder": toy.text_encoder}
    search = RECIPE_COUNT | {
        "name": "chained",
        "storage": toy.folder / "runs",
        "sweep.early_stopping": None,
        "sweep.space.optimizer.learning_rate": {"grid": [1e-3, 1e30, 1e-2]},
    }
    result = dvcray.sweep("small/pdvc-plus", toy.overrides(tuner | search))

    assert [row.status for row in result.ranking] == ["finished", "finished", "failed"]
    assert "not finite" in result.ranking[-1].trials[0].error
    assert len(list((toy.folder / "runs").glob("*/1/tuners/*"))) == 1
    children = children_of(result.run_id)
    assert [run.info.status for run in children] == ["FINISHED", "FAILED", "FINISHED"]
    assert children[2].info.run_name == "chained-003 learning_rate=0.01 seed=777"
    assert {"tuner/val/video_recall_at_1", "val/soda_c"} <= children[0].data.metrics.keys()
    [version] = connect().search_model_versions("name = 'chained'")
    assert version.run_id == result.ranking[0].trials[0].run_id
    assert Path(result.plot).read_bytes().startswith(b"\x89PNG")
    assert dvcray.sweep("small/pdvc-plus", toy.overrides(tuner | search)) == result
    alone = dvcray.train(result.best_config)
    assert alone.scores == pytest.approx(result.scores)
    assert alone.blind_scores == pytest.approx(result.blind_scores)


def test_trials_that_cannot_fit_are_refused_before_any_starts(toy, ray_cluster):
    search = {"name": "crowded", "trainer.batch_size": 5000}
    search["sweep.space.trainer.workers"] = {"grid": [1, 5000]}
    with pytest.raises(InputError, match="5000 workers cannot fit"):
        dvcray.sweep("small/pdvc", toy.overrides(search))
    experiment = connect().get_experiment_by_name("dvcray").experiment_id
    assert not connect().search_runs([experiment], "run_name LIKE 'crowded-%'")


def test_what_a_dead_actor_reserved_is_freed_and_nothing_else(ray_cluster):
    @ray.remote(num_cpus=0)
    class Trainer:
        def reserve(self):
            return ray.util.placement_group([{"CPU": 0.01}])

    alive, dead = Trainer.remote(), Trainer.remote()
    groups = [
        *ray.get([dead.reserve.remote(), alive.reserve.remote()]),
        ray.util.placement_group([{"CPU": 0.01}]),
    ]
    assert all(group.wait(60) for group in groups)
    ray.kill(dead)
    for _ in range(100):
        free_abandoned_reservations()
        states = [ray.util.placement_group_table(group)["state"] for group in groups]
        if states[0] == "REMOVED":
            break
        time.sleep(0.2)
    assert states == ["REMOVED", "CREATED", "CREATED"]
    for group in groups:
        ray.util.remove_placement_group(group)


def test_trials_with_different_validation_videos_are_refused(toy):
    files = {"grid": [toy.folder / "train.json", toy.folder / "val.json"]}
    with pytest.raises(InputError, match="scored on different videos"):
        dvcray.sweep(
            "small/pdvc", toy.overrides({"data.val": None, "sweep.space.data.train": files})
        )


@pytest.mark.parametrize(("replayed", "decision"), [(True, "CONTINUE"), (False, "STOP")])
def test_asha_remembers_ended_trials_and_judges_no_epoch_twice(replayed, decision):
    ended = Trial(1, {}, 0, may_stop=True, status="stopped", curve=[(25, 2.0)])
    asha, trial = ResumedASHA(EarlyStopping(), SweepState([ended])), SimpleNamespace(trial_id="a")
    asha.on_trial_add(None, trial)
    result = {PROGRESS: 25, OBJECTIVE: 1.0, REPLAYED: replayed}
    assert asha.on_trial_result(None, trial, result) == decision


def trials_in(storage):
    state_files = list(storage.glob("*/1/sweep.json"))
    return json.loads(state_files[0].read_text())["state"]["trials"] if state_files else []


@pytest.mark.long
def test_a_killed_sweep_goes_on_where_asha_stops_one_trial_and_another_fails(
    toy, ray_cluster, caplog
):
    storage = toy.folder / "runs"
    search = {"name": "killed", "storage": storage, "trainer.epochs": 20}
    search |= {"trainer.validate_every": 5, "sweep.concurrency": 1}
    search["sweep.space.optimizer.learning_rate"] = "{grid: [1e-2, 1e30, 1e-9]}"
    arguments = toy.arguments(search)
    with subprocess.Popen(
        [sys.executable, "-m", "dvcray", "sweep", "small/pdvc", *arguments]
    ) as job:
        while not (first := trials_in(storage)[:1]) or first[0]["status"] == "unfinished":
            assert job.poll() is None
            time.sleep(0.2)
        for process in [psutil.Process(job.pid), *psutil.Process(job.pid).children(True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    files = {file: file.stat().st_mtime_ns for file in storage.glob("*/1/trials/001/**/*")}

    caplog.set_level(logging.INFO, "dvcray")
    result = dvcray.sweep("small/pdvc", arguments)
    assert "Trial 1 starts" not in caplog.text
    assert {file: file.stat().st_mtime_ns for file in files} == files != {}
    assert trials_in(storage)[0] == first[0]
    # Only what ASHA remembers of the first trial can have stopped the last.
    assert [row.outcome for row in result.ranking] == ["finished", "stopped at 25%", "failed"]
    assert "not finite" in result.ranking[-1].trials[0].error
    children = children_of(result.run_id)
    assert [run.info.status for run in children] == ["FINISHED", "FAILED", "FINISHED"]
    assert [run.data.metrics.get("train/epoch") for run in children] == [20, None, 5]
    groups = ray.util.placement_group_table().values()
    assert not [
        g for g in groups if g["state"] != "REMOVED" and g["bundles"][0].get("CPU", 0) >= 0.5
    ]

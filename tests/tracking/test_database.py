import shutil
import subprocess
import sys

import pytest

import dvcray
from dvcray.tracking.run import TrackedRun, _experiment_id
from dvcray.tracking.store import connect
from tests.local import without_ray


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_a_workspace_works_where_it_lies(toy, tmp_path, monkeypatch, relocate):
    old, new = tmp_path / "100% old", tmp_path / "café 'new'"
    monkeypatch.setenv("DVCRAY_WORKSPACE", str(old))
    with without_ray():
        first = dvcray.train("small/pdvc", toy.overrides())
        elsewhere = (tmp_path / "mine" / "artifacts").as_uri()
        connect().create_run(connect().create_experiment("mine", elsewhere))
        relocate(old, new)
        before = sorted(old.rglob("*"))
        monkeypatch.setenv("DVCRAY_WORKSPACE", str(new))
        assert dvcray.inspect(first.model_uri)["scores"] == first.scores
        assert dvcray.train("small/pdvc", toy.overrides()) == first
        second = dvcray.train("small/pdvc", toy.overrides({"seed": 1}))

    assert sorted(old.rglob("*")) == before
    for version in (first.version, second.version):
        assert connect().get_model_version("small-pdvc", version).source.startswith(new.as_uri())
    assert connect().get_experiment_by_name("mine").artifact_location == elsewhere


def locations():
    return {each.name: each.artifact_location for each in connect().search_experiments()}


def test_only_our_own_locations_follow_a_move(tmp_path, monkeypatch):
    old, new = tmp_path / "old", tmp_path / "new"
    monkeypatch.setenv("DVCRAY_WORKSPACE", str(old))
    _experiment_id(connect(create=True), "ours, with no runs")
    chosen = {
        "no runs": tmp_path / "empty" / "artifacts",
        "trained in": tmp_path / "disk" / "artifacts",
        "not made yet": old / "artifacts" / "mine",
    }
    for name, folder in chosen.items():
        connect().create_experiment(name, folder.as_uri())
    run = TrackedRun.create("trained in", "run", {}, {"dvcray.storage": "anywhere"})
    before = locations()
    assert before.items() >= {name: folder.as_uri() for name, folder in chosen.items()}.items()

    shutil.move(old, new)
    monkeypatch.setenv("DVCRAY_WORKSPACE", str(new))
    assert locations() == before | {"ours, with no runs": (new / "artifacts").as_uri()}
    assert connect().get_run(run.id).info.artifact_uri.startswith(chosen["trained in"].as_uri())


def test_a_database_that_moved_without_its_artifacts_still_finds_them(tmp_path, monkeypatch):
    monkeypatch.setenv("DVCRAY_WORKSPACE", str(tmp_path / "old"))
    run = TrackedRun.create("ours", "run", {}, {})
    before = locations()
    shutil.copy(tmp_path / "old" / "mlflow.db", tmp_path)
    monkeypatch.setenv("DVCRAY_WORKSPACE", str(tmp_path))
    assert locations() == before
    assert [file.path for file in connect().list_artifacts(run.id)] == ["config.yaml"]


FIRST_RUN = """
import sys
from dvcray.tracking.run import TrackedRun
import mlflow.store.tracking.sqlalchemy_store

print(flush=True)
sys.stdin.readline()
TrackedRun.create("dvcray", "first", {}, {})
"""


def test_first_runs_in_a_new_workspace_all_start(tmp_path, monkeypatch):
    monkeypatch.setenv("DVCRAY_WORKSPACE", str(tmp_path / "new"))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    jobs = [subprocess.Popen([sys.executable, "-c", FIRST_RUN], **pipes) for _ in range(2)]
    for job in jobs:
        job.stdout.readline()
    for job in jobs:
        job.stdin.close()
    assert [job.wait() for job in jobs] == [0, 0]
    experiment = connect().get_experiment_by_name("dvcray").experiment_id
    assert len(connect().search_runs([experiment])) == 2


def test_a_store_that_is_no_database_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("DVCRAY_WORKSPACE", str(tmp_path))
    (tmp_path / "mlflow.db").write_bytes(b"not a database, but long enough to have a header")
    with pytest.raises(dvcray.InputError, match=r"mlflow\.db: MLflow's store cannot be opened"):
        dvcray.inspect("models:/any/1")

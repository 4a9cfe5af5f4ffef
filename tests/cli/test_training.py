import json
import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from typer.testing import CliRunner

from dvcray.cli.main import app
from dvcray.tracking.store import connect


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"trainer.epoch": 3}, "did you mean 'trainer.epochs'?"),
        ({"data.train": "absent.json"}, "absent.json: no such file"),
    ],
)
def test_bad_input_is_one_message_before_ray_starts(toy, run_cli, change, message):
    done = run_cli("train", "small/pdvc", *toy.arguments(change))
    assert (done.returncode, done.stdout) == (2, "")
    [line] = done.stderr.splitlines()
    assert message in line


def test_out_never_replaces_a_folder_of_other_things(toy, run_cli):
    (toy.folder / "arrays" / "model.json").write_text("{}")
    done = run_cli("train", "small/pdvc", *toy.arguments(), "--out", toy.folder / "arrays")
    assert done.returncode == 2
    assert "it exists and is not a model" in done.stderr


def test_light_commands_import_nothing_heavy(toy, run_cli):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    for arguments in (["--help"], ["inspect", toy.table], ["inspect", toy.folder / "val.json"]):
        done = run_cli(*arguments, env=environment)
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert done.returncode == 0
        assert "typer" in imported
        assert imported.isdisjoint({"mlflow", "ray", "torch"})


def test_inspect_prints_one_json_document(toy, run_cli):
    table = json.loads(run_cli("inspect", toy.table, "--json").stdout)
    labels = json.loads(run_cli("inspect", toy.folder / "val.json", "--json").stdout)
    assert table["videos"] == 17
    assert table["durations"]["val0"] == toy.labels("val")["val0"]["duration"]
    assert labels["events"] == sum(len(video["sentences"]) for video in toy.labels("val").values())


@pytest.mark.ray
@pytest.mark.long
def test_a_stopped_run_leaves_nothing_running_and_resumes_in_the_same_mlflow_run(
    toy, no_ray, caplog
):
    """This is Ctrl-C. The local cluster's tests stop a run with SIGTERM."""
    name, num_epochs = "stopped", 40
    arguments = ["train", "small/pdvc", "--json"]
    arguments += toy.arguments({"name": name, "trainer.epochs": num_epochs})
    command = [sys.executable, "-m", "dvcray", *arguments]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell's background jobs, as these tests may be, ignore Ctrl-C and hand that down.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        assert any(line.startswith("Epoch") for line in job.stderr)
        family = psutil.Process(job.pid).children(recursive=True)
        # A terminal signals Ray's processes too.
        os.killpg(job.pid, signal.SIGINT)
        last_words = job.stderr.read()
    assert "Traceback" not in last_words, last_words
    assert job.returncode == 130
    deadline = time.monotonic() + 60
    while any(map(is_alive, family)) and time.monotonic() < deadline:
        time.sleep(0.2)
    assert not any(map(is_alive, family))
    client = connect()
    experiment = client.get_experiment_by_name("dvcray").experiment_id
    [stopped] = client.search_runs([experiment], f"run_name = '{name}'")
    assert stopped.info.status == "KILLED"

    caplog.set_level(logging.INFO, "dvcray")
    result = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
    assert "Resuming" in caplog.text
    assert "so few videos will teach little" in caplog.text
    assert "Epoch  1/" not in caplog.text
    assert result.keys() == {
        "run_id",
        "model_uri",
        "version",
        "scores",
        "blind_scores",
        "distinct_sentences",
        "model_labelled",
    }
    assert result["run_id"] == stopped.info.run_id
    steps = [point.step for point in client.get_metric_history(result["run_id"], "val/f1")]
    assert steps == list(range(1, num_epochs + 1))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False

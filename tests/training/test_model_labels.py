"""Scores are against people's labels where there are some, and say what they are against."""

import json
import logging
import re

import pytest
from typer.testing import CliRunner

import dvcray
from dvcray.cli.main import app
from dvcray.tracking.store import connect
from dvcray.training.splits import ids_in, load_splits
from tests.local import cut_off_after_an_epoch
from tests.toy_set import ToySet

SEARCH = {"sweep.space.optimizer.learning_rate": {"grid": [1e-3]}, "sweep.early_stopping": None}


def review_only(toy, split, ids):
    labels = toy.labels(split)
    toy.relabel(split, {k: video | {"model_labelled": k not in ids} for k, video in labels.items()})


def splits_of(toy, changes):
    return load_splits(toy.config(changes).data)


@pytest.mark.parametrize("num_reviewed", [1, 2, 30])
def test_the_held_out_videos_are_peoples_and_all_others_are_trained_on(tmp_path, num_reviewed):
    toy, no_val = ToySet.make(tmp_path, train=60), {"data.val": None}
    tenth = set(ids_in(splits_of(toy, no_val).val))
    reviewed = {f"train{number}" for number in range(1, 1 + num_reviewed)}
    assert tenth - reviewed
    review_only(toy, "train", reviewed)
    splits = splits_of(toy, no_val)
    held_out = set(ids_in(splits.val))
    assert held_out <= reviewed
    assert held_out == tenth & reviewed or (len(held_out), tenth & reviewed) == (1, set())
    assert splits.train.keys() == toy.labels("train").keys() - held_out

    review_only(toy, "train", ())
    assert set(ids_in(splits_of(toy, no_val).val)) == tenth


def test_a_file_that_mixes_both_scores_as_its_reviewed_part(toy, no_ray):
    review_only(toy, "val", {"val1", "val3"})
    review_only(toy, "test", ())
    changes = {"name": "mixed", "data.test": toy.folder / "test.json"}
    mixed = dvcray.train("small/pdvc", toy.overrides(changes))
    assert (mixed.model_labelled, mixed.test_model_labelled) == (False, True)
    part = changes | {"data.val": f"{toy.folder}/val.json#reviewed"}
    assert dvcray.train("small/pdvc", toy.overrides(part)).scores == mixed.scores
    swept = dvcray.sweep("small/pdvc", toy.overrides(SEARCH | {"name": "mixed-sweep"}))
    assert swept.model_labelled is False
    assert splits_of(toy, {}).fingerprint == splits_of(toy, part | {"data.test": None}).fingerprint

    printed = CliRunner().invoke(app, ["train", "small/pdvc", *toy.arguments(changes)]).stdout
    assert re.search("scored against +people's labels", printed)
    assert re.search("tested against +model-labelled videos", printed)


@pytest.mark.parametrize(("command", "changes"), [("train", {}), ("sweep", SEARCH)])
def test_accepting_captions_unchanged_moves_the_scores_to_them(
    toy, no_ray, caplog, command, changes
):
    def run():
        caplog.clear()
        own = changes | {"name": f"accepted-{command}"}
        return getattr(dvcray, command)("small/pdvc", toy.overrides(own))

    review_only(toy, "val", ())
    first = run()
    assert first.model_labelled
    assert "in validation, the references are model-labelled" in caplog.text
    review_only(toy, "val", {"val1"})
    second = run()
    assert (second.model_labelled, second.version) == (False, 2)
    assert "the references are model-labelled" not in caplog.text


@pytest.mark.parametrize(("command", "changes"), [("train", {}), ("sweep", SEARCH)])
def test_a_run_of_an_earlier_release_keeps_its_split(toy, no_ray, caplog, command, changes):
    caplog.set_level(logging.INFO, "dvcray")
    changes = changes | {"name": f"former-{command}", "data.val": None}

    def run(storage="runs", **options):
        own = changes | {"storage": toy.folder / storage}
        return getattr(dvcray, command)("small/pdvc", toy.overrides(own), **options)

    def last_loss(result):
        version = connect().get_model_version(changes["name"], result.version)
        return connect().get_run(version.run_id).data.metrics["train/loss_total"]

    # Those releases ignored the marks, as a run on unmarked labels does, and named only the run.
    unbroken = run("unbroken")
    with cut_off_after_an_epoch(), pytest.raises(KeyboardInterrupt):
        run()
    [file] = toy.folder.glob("runs/*/1/run.json")
    record = json.loads(file.read_text())
    del record["prefers_reviewed"]
    file.write_text(json.dumps(record))
    splits = splits_of(toy, {"data.val": None})
    review_only(toy, "train", splits.train)

    resumed = run()
    assert "keeps that split" in caplog.text
    assert (resumed.run_id, resumed.model_labelled) == (record["mlflow_run_id"], True)
    assert last_loss(resumed) == pytest.approx(last_loss(unbroken))
    assert run() == resumed
    fresh = run(fresh=True)
    assert fresh.model_labelled is False
    assert last_loss(fresh) != pytest.approx(last_loss(unbroken))
    assert run() == fresh


def test_pretrained_is_scored_against_peoples_labels_too(footage, no_ray, tmp_path):
    labels = {k: v | {"model_labelled": k != "val2"} for k, v in footage.labels("val").items()}
    (file := tmp_path / "val.json").write_text(json.dumps(labels))
    settings = footage.tiny | {"name": "mixed-pretrained", "data.features": footage / "table"}
    mixed, part = (
        dvcray.train("pretrained", settings | {"data.val": val})
        for val in (file, f"{file}#reviewed")
    )
    assert (mixed.model_labelled, mixed.scores) == (False, part.scores)

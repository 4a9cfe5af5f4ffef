"""The tuner in the training loop, and ahead of a captioner."""

import numpy as np
import pytest
import torch

import dvcray
from dvcray import InputError
from dvcray.config.files import read_config
from dvcray.config.validation import validate
from dvcray.models.folder import load_model, load_tuner
from dvcray.storage.location import Location
from dvcray.training.checkpoints import Checkpoints
from dvcray.training.config import RunConfig
from dvcray.training.export import write_model
from tests.local import load_inputs, loop_of
from tests.toy_set import ToySet


def run(config, folder):
    """The finished loop. Its model is in `folder`."""
    inputs = load_inputs(config)
    loop = loop_of(inputs, checkpoints := Checkpoints(Location.of(folder / "checkpoints")))
    loop.run()
    write_model(inputs, checkpoints, checkpoints.state(), Location.of(folder))
    return loop


def train_tuner(toy, name, changes=None):
    values = read_config("small/tuner", toy.tuner_overrides(changes))
    run(validate(RunConfig, values, "toy"), toy.folder / name)
    return load_tuner(toy.folder / name)


def test_validation_captions_change_no_tuner_weight(toy):
    changes = {"trainer.epochs": 4, "model.loss": "contrastive", "model.align": "both"}
    before = train_tuner(toy, "before", changes)
    labels = toy.labels("val")
    for video in labels.values():
        video["sentences"] = ["birds cook the cat"] * len(video["sentences"])
    toy.relabel("val", labels)
    after = train_tuner(toy, "after", changes)
    assert after.card.scores != before.card.scores
    assert after.digest == before.digest
    assert after.seen.selected_on == ()


def test_a_trained_tuner_retrieves_far_above_chance_on_unseen_videos(tmp_path):
    toy = ToySet.make(tmp_path, train=60, val=30)
    changes = {"model.loss": "contrastive", "model.align": "both", "trainer.epochs": 20}
    # A real encoder: a random one gives the toy sentences nearly one vector.
    changes["model.text_encoder"] = "sentence-transformers/all-MiniLM-L6-v2"
    scores = train_tuner(toy, "tuner", changes).card.scores
    # Chance is one sentence in four, and one set of sentences in about fourteen.
    assert scores["event_recall_at_1"] > 90
    assert scores["video_recall_at_1"] > 50


@pytest.mark.parametrize("recipe", ["small/pdvc", "small/pdvc-plus"])
def test_a_tuner_stays_frozen_and_travels_inside_its_captioner(toy, recipe):
    tuner = train_tuner(toy, "tuner", {"model.architecture": "conv1_linear"})
    loop = run(toy.config({"tuner": toy.folder / "tuner"}, recipe), toy.folder / "captioner")
    (toy.folder / "tuner" / "weights.safetensors").unlink()

    captioner = load_model(toy.folder / "captioner").captioner
    kept = tuner.network.state_dict()
    assert any("running_mean" in name for name in kept)
    torch.testing.assert_close(captioner.tuner.network.state_dict(), kept, rtol=0, atol=0)
    videos = list(loop.read(["val0", "val1"]))
    expected = loop.model.eval().caption(videos)
    assert captioner.caption(videos) == expected
    captioner.tuner.network.layers[-1].weight.neg_()
    assert captioner.caption(videos) != expected


def test_a_tuner_that_saw_the_validation_videos_is_warned_of(toy, caplog):
    swapped = {"data.train": toy.folder / "val.json", "data.val": toy.folder / "test.json"}
    train_tuner(toy, "tuner", swapped)
    config = toy.config({"tuner": toy.folder / "tuner"})
    load_inputs(config)
    assert "was trained on 5 of the 5 validation videos" in caplog.text


def test_a_tuner_for_other_features_is_refused(toy, tmp_path):
    train_tuner(toy, "tuner")
    for file in (toy.folder / "arrays").iterdir():
        np.save(file, np.load(file)[:, :6])
    dvcray.import_features(toy.folder / "arrays", tmp_path / "narrow", fps=1)
    config = toy.config({"tuner": toy.folder / "tuner", "data.features": tmp_path / "narrow"})
    with pytest.raises(InputError, match="width"):
        load_inputs(config)


def test_tuners_and_captioners_are_not_mistaken_for_each_other(toy):
    train_tuner(toy, "tuner")
    run(toy.config(), toy.folder / "captioner")
    with pytest.raises(InputError, match="is a tuner, which writes no captions"):
        load_model(toy.folder / "tuner")
    with pytest.raises(InputError, match="is a captioner, and a tuner is needed"):
        load_tuner(toy.folder / "captioner")

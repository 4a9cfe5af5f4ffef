import json

import pytest
import torch

from dvcray import InputError
from dvcray.models.card import ModelCard
from dvcray.models.folder import checksum_backbone, load_model, save_model
from dvcray.models.seen import SeenVideos
from dvcray.models.spec import ModelInputs
from dvcray.storage.location import Location
from dvcray.training.splits import load_splits
from tests.video.backbones import save_tiny_backbone


@pytest.fixture
def saved(toy):
    config = toy.config()
    splits = load_splits(config.data)
    spec = splits.table.spec
    torch.manual_seed(0)
    model = config.spec.build(ModelInputs(spec, splits.vocabulary)).eval()
    card = ModelCard(
        "toy", "0", config.model, spec, {"f1": 1.0}, "", "", 9, splits.vocabulary.words
    )
    save_model(toy.folder / "model", card, model.state_dict(), SeenVideos())
    return toy.folder / "model", model, card, list(splits.table.read(splits.ids))


def test_a_reloaded_model_predicts_the_same(saved):
    folder, model, card, videos = saved
    loaded = load_model(folder)
    assert loaded.card == card
    assert loaded.captioner.caption(videos) == model.caption(videos)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "has format version 3, and this dvcray reads up to 2"),
        ({"format": "other"}, "this is not a dvcray model"),
        ({"vocabulary": ["one"]}, "weights do not fit the model's config: size mismatch"),
    ],
)
def test_a_card_that_cannot_be_used_is_refused_by_name(saved, change, message):
    file = saved[0] / "model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load_model(saved[0])


@pytest.mark.parametrize("name", ["weights.safetensors", "backbone/model.safetensors"])
def test_weights_that_were_damaged_at_the_same_size_are_refused(saved, name):
    save_tiny_backbone(saved[0] / "backbone")
    checksum_backbone(Location.of(saved[0]))
    load_model(saved[0])
    file = saved[0] / name
    file.write_bytes(file.read_bytes()[:-64] + b"\x01" * 64)
    with pytest.raises(InputError, match=f"{name}: the weights are damaged"):
        load_model(saved[0])


def test_weights_that_were_cut_short_are_refused(saved):
    file = saved[0] / "weights.safetensors"
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(InputError, match="the weights are damaged"):
        load_model(saved[0])

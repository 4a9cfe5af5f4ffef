import shutil

import pytest
from huggingface_hub import constants

import dvcray
from dvcray.events import Event
from dvcray.features.spec import FeatureSpec, StreamSpec
from dvcray.models.frames import Candidate, Clip
from dvcray.models.pretrained.config import DescriberConfig, KeepConfig, PretrainedConfig
from dvcray.models.pretrained.model import DESCRIBER_FOLDER, PretrainedCaptioner
from dvcray.models.pretrained.selection import surest
from dvcray.models.spec import ModelInputs
from dvcray.text.vocabulary import Vocabulary
from tests.text.encoders import save_tiny_encoder
from tests.video.backbones import save_tiny_backbone

COMMIT = "a" * 40


@pytest.mark.parametrize(
    ("confidences", "kept"),
    [([(0.9, 0.0), (0.5, 0.1)], 1), ([(0.0, 0.9), (0.1, 0.5)], 1), ([(0.6, None), (0.5, 0.9)], 0)],
)
def test_a_confidence_of_zero_ranks_last_and_a_missing_one_costs_nothing(confidences, kept):
    clips = [
        Clip("a", n, 2, Event(n, n + 1, "", span), None, candidates=(Candidate("", sentence),))
        for n, (span, sentence) in enumerate(confidences)
    ]
    assert [clip.index for clip in surest(clips, KeepConfig(share=0.5))] == [kept]


def captioner_on(backbone, folder=None):
    features = FeatureSpec((StreamSpec("features", 16, backbone=str(backbone), revision=COMMIT),))
    config = PretrainedConfig(describer=DescriberConfig(confidence="match"))
    return PretrainedCaptioner(config, ModelInputs(features, Vocabulary(()), folder=folder))


def confidence_by(captioner):
    clip = Clip("v", 0, 1, None, [0.25] * 16)
    [[candidate]] = captioner.ranked([clip], [[Candidate("a dog runs.", 0.987)]])
    return candidate.confidence


@pytest.fixture
def snapshot(tmp_path, monkeypatch):
    """Where the hub's cache holds `some/backbone`. Nothing can be downloaded."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return tmp_path / "models--some--backbone" / "snapshots" / COMMIT


@pytest.mark.parametrize("missing", ["config.json", "model.safetensors", "tokenizer*"])
def test_a_failed_download_is_an_error_and_not_another_confidence(snapshot, missing):
    save_tiny_encoder(snapshot, "siglip")
    assert confidence_by(captioner_on("some/backbone")) != 0.987
    for file in snapshot.glob(missing):
        file.unlink()
    with pytest.raises(dvcray.InputError, match="some/backbone"):
        confidence_by(captioner_on("some/backbone"))


def test_a_backbone_with_no_text_tower_gives_the_likelihood(snapshot):
    save_tiny_backbone(snapshot, "dinov2")
    assert confidence_by(captioner_on("some/backbone")) == 0.987


def test_a_bundled_model_gives_the_likelihood_on_a_node_that_cannot_see_its_folder(tmp_path):
    save_tiny_encoder(tmp_path / "backbone", "siglip")
    (tmp_path / "model" / DESCRIBER_FOLDER).mkdir(parents=True)
    captioner = captioner_on(tmp_path / "backbone", tmp_path / "model")
    shutil.rmtree(tmp_path / "model")
    assert confidence_by(captioner) == 0.987

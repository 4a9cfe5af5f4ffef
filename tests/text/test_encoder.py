import numpy as np
import pytest
import torch

from dvcray import InputError
from dvcray.storage.location import Location
from dvcray.text.embeddings import SentenceTable
from dvcray.text.encoder import TextEncoder
from tests.text.encoders import save_tiny_encoder
from tests.toy_set import SENTENCES
from tests.video.backbones import save_tiny_backbone


@torch.no_grad()
def embedded_alone(family, model, tokenizer, sentence):
    if family == "bert":
        return model(**tokenizer(sentence, return_tensors="pt")).last_hidden_state[0].mean(0)
    padding = {"padding": "max_length", "max_length": 10} if family == "siglip" else {}
    ids = tokenizer(sentence, return_tensors="pt", **padding).input_ids
    return model.get_text_features(input_ids=ids).pooler_output[0]


@pytest.mark.parametrize("family", ["bert", "clip", "siglip"])
def test_a_batch_gives_what_the_whole_model_gives_for_each_sentence(tmp_path, family):
    model, tokenizer = save_tiny_encoder(tmp_path, family)
    expected = [embedded_alone(family, model, tokenizer, sentence) for sentence in SENTENCES]
    found = TextEncoder(str(tmp_path), "").embed(SENTENCES)
    np.testing.assert_allclose(found, torch.stack(expected), atol=2e-3)


def test_a_long_sentence_is_cut_to_what_the_model_takes(tmp_path):
    save_tiny_encoder(tmp_path, "bert")
    long, cut = TextEncoder(str(tmp_path), "").embed(["dog " * 500, "dog " * 8])
    np.testing.assert_array_equal(long, cut)


def test_an_image_model_is_refused(tmp_path):
    save_tiny_backbone(tmp_path, "dinov2")
    with pytest.raises(InputError, match="takes no text"):
        TextEncoder(str(tmp_path), "")


def test_the_cache_belongs_to_one_encoder_and_returns_what_was_asked(tmp_path):
    storage = Location.of(tmp_path / "runs")
    for family in ("bert", "clip"):
        save_tiny_encoder(tmp_path / family / "encoder", family)
    table, other = (
        SentenceTable.of(str(tmp_path / family / "encoder"), storage) for family in ("bert", "clip")
    )
    table.add(["a", "b"], np.array([[1, 2], [3, 4]], np.float16))
    table.add(["c"], np.array([[5, 6]], np.float16))
    assert {key: list(vector) for key, vector in table.read(["c", "b"]).items()} == {
        "b": [3, 4],
        "c": [5, 6],
    }
    assert other.sentences() == set()
    with pytest.raises(InputError, match="has lost 'd'"):
        table.read(["a", "d"])


def test_a_flipped_bit_in_the_cache_is_an_error(tmp_path):
    table = SentenceTable(Location.of(tmp_path), "encoder", "revision")
    vectors = np.random.default_rng(0).normal(size=(1, 512)).astype(np.float16)
    table.add(["a dog"], vectors)
    np.testing.assert_array_equal(table.read(["a dog"])["a dog"], vectors[0])
    [file] = tmp_path.glob("*.parquet")
    content = bytearray(file.read_bytes())
    content[content.index(vectors[0, 100:103].tobytes())] ^= 1
    file.write_bytes(content)
    with pytest.raises(InputError, match="this cache file is damaged"):
        table.read(["a dog"])

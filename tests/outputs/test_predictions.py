import json
import math

import numpy as np
import pytest

from dvcray.errors import InputError
from dvcray.events import Event
from dvcray.outputs.predictions import read_predictions, write_predictions, write_predictions_stream

PREDICTIONS = {
    'vidéo "1"': [Event(0.1, 2.5, "sauté\nit", 0.25), Event(3.0, 1.0, "")],
    "empty": [],
}
EVENT = {"timestamp": [0, 1], "sentence": "stir"}


@pytest.mark.parametrize("predictions", [PREDICTIONS, {}])
def test_what_is_written_is_read_back(tmp_path, predictions):
    write_predictions(tmp_path / "new" / "p.json", predictions)
    assert read_predictions(tmp_path / "new" / "p.json") == predictions


def test_the_file_is_a_challenge_submission(tmp_path):
    event = Event(np.float32(0), np.float32(1), "stir", np.float32(0.5))
    assert write_predictions_stream(tmp_path / "p.json", iter([("a", [event])])) == 1
    document = json.loads((tmp_path / "p.json").read_bytes())
    assert document["results"] == {"a": [EVENT | {"confidence": 0.5}]}
    assert document.keys() >= {"version", "external_data", "format_version"}


@pytest.mark.parametrize(
    ("second", "message"),
    [(("a", []), "'a' comes twice"), (("b", [Event(0, math.inf, "")]), "'b': .* not finite")],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, second, message):
    write_predictions(tmp_path / "p.json", PREDICTIONS)
    with pytest.raises(InputError, match=message):
        write_predictions_stream(tmp_path / "p.json", [("a", []), second])
    assert read_predictions(tmp_path / "p.json") == PREDICTIONS
    assert [file.name for file in tmp_path.iterdir()] == ["p.json"]


def test_a_folder_in_the_files_place_is_refused_before_any_work(tmp_path):
    videos = iter(PREDICTIONS.items())
    with pytest.raises(InputError, match="is a folder"):
        write_predictions_stream(tmp_path, videos)
    assert dict(videos) == PREDICTIONS


def test_other_programs_files_are_read(tmp_path):
    event = {"timestamp": ["1.5", "2"], "sentence": "stir", "proposal_score": 0.3}
    (tmp_path / "p.json").write_text(json.dumps({"results": {"a": [event]}}))
    assert read_predictions(tmp_path / "p.json") == {"a": [Event(1.5, 2, "stir")]}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "no 'results'"),
        ({"a": [EVENT]}, "no 'results'"),
        ({"format": "dvcray predictions file", "format_version": 2}, "format version 2"),
        ({"results": {"a": EVENT}}, "video 'a': its events must be a list"),
        ({"results": {"a": [EVENT, {"timestamp": [0, 1]}]}}, "event 2 has no 'sentence'"),
        ({"results": {"a": [EVENT | {"sentence": None}]}}, "event 1: a sentence is text"),
        ({"results": {"a": [EVENT | {"timestamp": [0, math.nan]}]}}, "event 1: nan is not"),
        ({"results": {"a": [EVENT | {"timestamp": [1]}]}}, "event 1: a timestamp is"),
        ({"results": {"a": [EVENT | {"confidence": "high"}]}}, "event 1: the confidence 'high'"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, document, message):
    (tmp_path / "p.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=f"p.json: .*{message}"):
        read_predictions(tmp_path / "p.json")

import json
from pathlib import Path

import numpy as np
import pytest

import dvcray
from dvcray.metrics import statistics
from dvcray.metrics.metric import Metric
from dvcray.metrics.registry import METRICS
from dvcray.metrics.scorer import SCORE_NAMES


class RightCount(Metric):
    names = ("right_count",)

    def statistics(self, batch):
        shapes = ([each.ious.shape for each in video.pairings.values()] for video in batch.videos)
        return np.array([any(ours == theirs for ours, theirs in each) for each in shapes])


def write_predictions(name, counts):
    event = {"timestamp": [0, 5], "sentence": "stir"}
    Path(name).write_text(json.dumps({"results": {key: [event] * n for key, n in counts.items()}}))


def test_no_two_metrics_share_a_name():
    assert len(set(SCORE_NAMES)) == len(SCORE_NAMES)


def test_a_listed_metric_is_scored_resampled_and_compared(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    video = {"duration": 9, "timestamps": [[0, 5]], "sentences": ["stir"]}
    Path("val.json").write_text(json.dumps(dict.fromkeys("abcd", video)))
    write_predictions("a.json", {"a": 1, "b": 2, "c": 0})
    write_predictions("b.json", dict.fromkeys("abcd", 1))
    before = dvcray.evaluate("a.json", "val.json")

    monkeypatch.setattr(statistics, "METRICS", [*METRICS, RightCount()])
    result = dvcray.evaluate("a.json", "val.json", intervals=True, resamples=100)
    assert result.scores == before.scores | {"right_count": 25}
    assert result.intervals["right_count"].low < 25 < result.intervals["right_count"].high
    comparison = dvcray.compare("a.json", "b.json", "val.json", resamples=100)
    assert comparison.differences["right_count"].difference == pytest.approx(75)


@pytest.mark.parametrize(
    ("names", "num_rows", "message"),
    [
        ("mine", 2, "Mistaken.names must be a tuple with a name for each of its 1 statistics"),
        (("mine", "yours"), 2, "Mistaken.names must be a tuple"),
        (("mine",), 1, "Mistaken.statistics gave 1 rows for 2 videos"),
        (("f1",), 2, "Mistaken: another metric gives 'f1'"),
    ],
)
def test_a_metrics_mistake_is_named(monkeypatch, tmp_path, names, num_rows, message):
    monkeypatch.chdir(tmp_path)
    Path("val.csv").write_text("video,start,end,sentence\na,0,5,stir\nb,0,5,stir\n")
    members = {"names": names, "statistics": lambda self, batch: np.ones(num_rows)}
    monkeypatch.setattr(statistics, "METRICS", [*METRICS, type("Mistaken", (Metric,), members)()])
    with pytest.raises(ValueError, match=message):
        dvcray.evaluate("val.csv", "val.csv")

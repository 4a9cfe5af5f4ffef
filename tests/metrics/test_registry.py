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

"""Whole files against the scores that the published tools gave them."""

import json
from pathlib import Path

import pytest

import dvcray

NAMES = {f"Bleu_{n}": f"bleu_{n}" for n in (1, 2, 3, 4)} | {
    name: name.lower() for name in ("METEOR", "ROUGE_L", "CIDEr", "Precision", "Recall")
}


def assert_matches(case, toolkit):
    expected = json.loads((case / "expected.json").read_bytes())
    result = dvcray.evaluate(
        case / "predictions.json",
        sorted(case.glob("references_*.json")),
        toolkit=toolkit,
        paragraphs=sorted(case.glob("paragraphs_*.json")),
    )

    def same(ours, theirs):
        return ours == pytest.approx(100 * theirs, abs=1e-6)

    for theirs, ours in NAMES.items():
        figures = expected[f"toolkit_{toolkit}"][theirs]
        assert same(result.scores[ours], figures["mean"]), ours
        for threshold, figure in zip(expected["tious"], figures["per_tiou"], strict=True):
            assert same(result.per_threshold[threshold][ours], figure), (ours, threshold)
    for name in ("precision", "recall", "f1"):
        assert same(result.soda[name], expected["soda_c"][name]), name
    assert result.scores["soda_c"] == result.soda["f1"]
    for name in ("Bleu_4", "METEOR", "CIDEr"):
        assert same(result.scores[f"paragraph_{NAMES[name]}"], expected["paragraph"][name]), name
    precision, recall = result.scores["precision"], result.scores["recall"]
    assert result.scores["f1"] == pytest.approx(2 / (1 / precision + 1 / recall))
    assert result.videos.references == expected["inputs"]["reference_videos"]
    assert result.videos.missing == expected["inputs"]["missing_videos"]


@pytest.mark.parametrize("toolkit", [2018, 2021])
def test_constructed_edge_cases(toolkit):
    assert_matches(Path(__file__).parent / "data" / "edge", toolkit)


@pytest.mark.parametrize("toolkit", [2018, 2021])
@pytest.mark.parametrize(
    "name", ["anet-bmt-two-refs", "yc2-perturbed", "yc2-timechat", "yc2-val-full"]
)
def test_real_cases(shared_data, name, toolkit):
    assert_matches(shared_data / "scores" / name, toolkit)

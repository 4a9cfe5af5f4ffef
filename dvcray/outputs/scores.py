"""Scores in one line."""

from collections.abc import Mapping

LABELS = {
    "bleu_4": "BLEU-4",
    "meteor": "METEOR",
    "cider": "CIDEr",
    "soda_c": "SODA_c",
    "f1": "F1",
    "loss": "val loss",
    "video_recall_at_1": "video R@1",
    "video_recall_at_10": "video R@10",
    "event_recall_at_10": "event R@10",
}


def headline_names(scores: Mapping[str, object]) -> list[str]:
    """The few that sum up a captioner's scores, or a tuner's."""
    return [name for name in LABELS if name in scores and name != "bleu_4"]


def headline(scores: Mapping[str, float]) -> str:
    return "  ".join(f"{LABELS[name]} {scores[name]:5.2f}" for name in headline_names(scores))

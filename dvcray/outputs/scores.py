"""Scores in one line."""

from collections.abc import Mapping

_HEADLINE = {"meteor": "METEOR", "cider": "CIDEr", "soda_c": "SODA_c", "f1": "F1"}


def headline(scores: Mapping[str, float]) -> str:
    return "  ".join(f"{label} {scores[name]:5.2f}" for name, label in _HEADLINE.items())

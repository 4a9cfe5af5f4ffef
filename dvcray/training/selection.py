"""Sums of scores, such as `meteor+soda_c`, by which checkpoints and trials are chosen."""

from collections.abc import Collection, Mapping, Sequence

from dvcray.metrics.statistics import require_scores

TRAINING_LOSS = "training_loss"
_LOWER_IS_BETTER = ("loss", TRAINING_LOSS)


def parse_sum(text: str, known: Collection[str], key: str) -> list[str]:
    names = [name.strip().lower() for name in text.split("+")]
    for name in names:
        if name not in known:
            raise ValueError(f"{key}: {name!r} is not one of {', '.join(known)}")
    return names


def objective_of(scores: Mapping[str, float], names: Sequence[str]) -> float:
    """Sums the named scores. Higher is better, so a loss is subtracted."""
    require_scores(scores, names)
    return sum(-scores[name] if name in _LOWER_IS_BETTER else scores[name] for name in names)

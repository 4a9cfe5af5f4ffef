"""Sums of scores, such as `meteor+soda_c`, by which checkpoints and trials are chosen."""

from collections.abc import Collection, Mapping, Sequence

from dvcray.metrics.retrieval import RECALL_RANKS
from dvcray.metrics.statistics import require_scores

TRAINING_LOSS = "training_loss"
RETRIEVAL_SCORES = (
    "loss",
    *(f"{level}_recall_at_{rank}" for level in ("video", "event") for rank in RECALL_RANKS),
)
GROUNDING_SCORES = {f"grounding_at_{iou}": iou / 100 for iou in (30, 50, 70)}
"""Recall of the true sentences, with each name's IoU."""
_LOWER_IS_BETTER = ("loss", TRAINING_LOSS)


def parse_sum(text: str, known: Collection[str], key: str) -> list[str]:
    names = [name.strip().lower() for name in text.split("+")]
    for name in names:
        if name not in known:
            raise ValueError(f"{key}: {name!r} is not one of {', '.join(known)}")
    return names


def merit_of(scores: Mapping[str, float], names: Sequence[str]) -> float:
    """Higher is better, so a loss is subtracted."""
    require_scores(scores, names)
    return sum(-scores[name] if name in _LOWER_IS_BETTER else scores[name] for name in names)

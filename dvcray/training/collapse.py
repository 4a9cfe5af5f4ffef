"""Says whether a trained captioner gives most events the same few sentences."""

import logging

from dvcray.annotations.files import read_predictions
from dvcray.metrics.repetition import Videos, distinct_share, repetition
from dvcray.storage.location import Location
from dvcray.training.splits import Splits, events_in

log = logging.getLogger(__name__)

_FEW = 3
_MIN_SENTENCES = 12


def check_for_collapse(predictions_file: Location, splits: Splits) -> float:
    """Warns if it repeats itself far more than the labels do. Returns its distinct share."""
    predictions, labels = read_predictions(predictions_file), events_in(splits.val)
    share, counts = distinct_share(predictions), repetition(predictions)
    ours, theirs = _commonest_share(predictions), _commonest_share(labels)
    is_narrow = ours >= max(0.4, 1.5 * theirs) or share < distinct_share(labels) / 5
    if counts["sentences"] >= _MIN_SENTENCES and is_narrow:
        log.warning(
            f"the captions have collapsed: {_FEW} sentences, such as "
            f"{counts['commonest'][0][0]!r:.100}, make up {ours:.0%} of {counts['sentences']:,}, "
            f"and {share:.0f}% are distinct. With few labels, small/writer varies far more"
        )
    return share


def _commonest_share(videos: Videos) -> float:
    counts = repetition(videos)
    return float(sum(n for _, n in counts["commonest"][:_FEW]) / max(counts["sentences"], 1))

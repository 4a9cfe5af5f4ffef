"""Says whether a trained captioner beats a baseline that never sees the video."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from dvcray.events import AnnotatedVideo
from dvcray.metrics.blind import BlindBaseline
from dvcray.metrics.scorer import Scorer
from dvcray.outputs.scores import LABELS
from dvcray.training.inputs import RunInputs
from dvcray.training.splits import events_in

log = logging.getLogger(__name__)


def check_against_blind(inputs: RunInputs, scores: Mapping[str, float]) -> dict[str, float]:
    """Warns if a model with these validation scores is no better. Returns the baseline's."""
    splits, given_segments = inputs.splits, inputs.config.spec.needs_segments
    durations = splits.table.durations
    baseline = BlindBaseline.fit(
        [AnnotatedVideo(key, durations[key], events) for key, events in splits.train.items()]
    )
    predictions = {
        key: [replace(event, sentence=baseline.sentence) for event in events]
        if given_segments
        else baseline.caption(AnnotatedVideo(key, durations[key], ()))
        for key, events in events_in(splits.val).items()
    }
    scorer = Scorer(splits.val)
    blind = scorer.aggregate(scorer.statistics(predictions)).scores

    names = ("meteor", "soda_c") if splits.is_english else () if given_segments else ("f1",)
    ours, theirs = (sum(each[name] for name in names) for each in (scores, blind))
    if names and ours <= theirs:
        log.warning(
            f"the model does not beat a blind baseline, which says {baseline.sentence!r:.200} of "
            f"every video: {' + '.join(LABELS[name] for name in names)} is {ours:.2f} against "
            f"{theirs:.2f}. It may have learnt only what the labels usually say"
        )
    return blind

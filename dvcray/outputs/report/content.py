"""What the page shows, as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dvcray.events import AnnotatedVideo, Event, match_ids
from dvcray.metrics.language import is_english
from dvcray.metrics.references import with_shared_ids
from dvcray.metrics.repetition import repetition
from dvcray.metrics.scorer import Scorer
from dvcray.metrics.statistics import Totals
from dvcray.outputs.report.mistakes import Videos, pair_events, timing_mistakes
from dvcray.outputs.scores import LABELS

_SCORES = ("meteor", "cider", "soda_c", "f1", "precision", "recall", "bleu_4")


def report_content(
    models: Mapping[str, Videos], references: Sequence[Mapping[str, AnnotatedVideo]]
) -> dict[str, Any]:
    """Videos come worst first, for the first model. Each is drawn with its first references."""
    references = with_shared_ids(references)
    labelled = {key: video for file in reversed(references) for key, video in file.items()}
    truths = {key: video.events for key, video in labelled.items()}
    by_model = with_shared_ids(models.values(), truths)
    timelines: list[Videos] = [truths, *by_model]
    videos: dict[str, dict[str, Any]] = {
        key: {
            "id": key,
            "duration": max(
                1e-3,
                (key in labelled and labelled[key].duration_seconds) or 0,
                *(e.end_seconds for each in timelines for e in each.get(key, ())),
            ),
            "truth": _rows(truths[key]) if key in truths else None,
            "models": [],
        }
        for key in sorted(set(truths).union(*by_model))
    }
    scorer = Scorer(references) if references else None
    summaries = [
        {"name": name, **_add_model(videos, predictions, truths, scorer)}
        for name, predictions in zip(models, by_model, strict=True)
    ]
    english = is_english([event.sentence for events in truths.values() for event in events])
    rank_by = "soda_c" if english else "f1"
    return {
        "labels": {name: LABELS.get(name, name) for name in _SCORES},
        "signature": str(scorer.signature) if scorer else None,
        "is_english": english,
        "rank_by": rank_by,
        "models": summaries,
        "videos": sorted(
            videos.values(), key=lambda video: video["models"][0]["scores"].get(rank_by, np.inf)
        ),
    }


def _add_model(
    videos: Mapping[str, dict[str, Any]], predictions: Videos, truths: Videos, scorer: Scorer | None
) -> dict[str, Any]:
    """Adds its part to each video, and returns its summary."""
    statistics = scorer.statistics(predictions) if scorer else {}
    spellings = match_ids(truths, statistics)
    pairs = {key: pair_events(truths[key], predictions.get(key, ())) for key in truths}
    for key, video in videos.items():
        scores = dict.fromkeys(_SCORES, 0.0) if key in truths else {}
        if key in spellings:
            own = Totals(np.array(statistics[spellings[key]].values)).scores()
            scores = {name: round(own[name], 2) for name in _SCORES}
        events = _rows(predictions[key]) if key in predictions else None
        video["models"].append({"events": events, "pairs": pairs.get(key), "scores": scores})
    return {
        "scores": scorer.aggregate(statistics).scores if scorer else None,
        "missing": len(truths) - len(spellings),
        "timing": timing_mistakes(truths, predictions, pairs) if scorer else None,
        "repetition": repetition(predictions),
    }


def _rows(events: Sequence[Event]) -> list[tuple[float, float, str]]:
    return [(round(e.start_seconds, 2), round(e.end_seconds, 2), e.sentence) for e in events]

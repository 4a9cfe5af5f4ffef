"""The scorer's metrics through pycocoevalcap and its Java tools, to measure ours against.

The three protocols are put together here as the published programs run them: the challenge's
tokenises at each threshold, SODA's asks METEOR about every pair, and each has its own JVM.

    python -m benchmarks.scoring_java CASE_FOLDER
"""

import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from dvcray.annotations.files import read_annotations, read_predictions
from dvcray.events import Event, spans_of, temporal_iou
from dvcray.metrics.soda import best_ordered_total

Videos = dict[str, list[Event]]
Items = dict[Any, list[str]]


def java_tokens(sentences: Sequence[str]) -> list[str]:
    """The sentences are lines of one file, in this order."""
    lines = {
        number: [{"caption": re.sub(r"[^\x00-\x7f]|\r", " ", sentence)}]
        for number, sentence in enumerate(sentences)
    }
    tokens = PTBTokenizer().tokenize(lines)
    return [tokens[number][0] for number in lines]


def java_meteor(meteor: Meteor, pairs: Sequence[tuple[str, str]]) -> list[float]:
    """Sentence scores of tokenised hypotheses and references."""
    _, scores = meteor.compute_score(*_items(pairs))
    return list(scores)


def score_case(case: Path) -> dict[str, float]:
    predictions = read_predictions(case / "predictions.json")
    references = [
        {video.id: list(video.events) for video in read_annotations(file).values()}
        for file in sorted(case.glob("references_*.json"))
    ]
    paragraphs = [json.loads(file.read_bytes()) for file in sorted(case.glob("paragraphs_*.json"))]
    scores = _challenge(predictions, references)
    scores["soda_c"] = _soda(predictions, references)
    scores |= _paragraphs(predictions, paragraphs)
    return {name: 100 * score for name, score in scores.items()}


def _items(pairs: Sequence[tuple[str, str]]) -> tuple[Items, Items]:
    return {n: [p[1]] for n, p in enumerate(pairs)}, {n: [p[0]] for n, p in enumerate(pairs)}


def _caption_scores(meteor: Meteor, references: Items, hypotheses: Items) -> dict[str, float]:
    bleu, _ = Bleu(4).compute_score(references, hypotheses, verbose=0)
    others = {"meteor": meteor, "rouge_l": Rouge(), "cider": Cider()}
    return {f"bleu_{order}": score for order, score in enumerate(bleu, 1)} | {
        name: metric.compute_score(references, hypotheses)[0] for name, metric in others.items()
    }


def _challenge(predictions: Videos, references: list[Videos]) -> dict[str, float]:
    meteor, thresholds = Meteor(), (0.3, 0.5, 0.7, 0.9)
    video_ids = set().union(*references)
    totals: dict[str, float] = {}
    for threshold in thresholds:
        items = []
        for video_id in sorted(video_ids & predictions.keys()):
            truths = [event for file in references for event in file.get(video_id, ())]
            events = predictions[video_id][:1000]
            overlaps = temporal_iou(spans_of(events), spans_of(truths))
            for event, ious in zip(events, overlaps, strict=True):
                paired = [truths[place].sentence for place in (ious >= threshold).nonzero()[0]]
                items += [(video_id, event.sentence, text) for text in paired or ["abc123!@#"]]
        owners, hypotheses, texts = zip(*items, strict=True)
        by_video: dict[str, list[tuple[str, str]]] = {}
        for owner, *pair in zip(owners, java_tokens(hypotheses), java_tokens(texts), strict=True):
            by_video.setdefault(owner, []).append((pair[0], pair[1]))
        for pairs in by_video.values():
            for name, score in _caption_scores(meteor, *_items(pairs)).items():
                totals[name] = totals.get(name, 0.0) + score
    return {name: total / len(thresholds) / len(video_ids) for name, total in totals.items()}


def _soda(predictions: Videos, references: list[Videos]) -> float:
    meteor, by_file = Meteor(), []
    for file in references:
        video_ids = sorted(file.keys() & predictions.keys())
        sides = [
            [sorted(side[key], key=lambda event: event.start_seconds) for key in video_ids]
            for side in (predictions, file)
        ]
        sentences = [event.sentence for side in sides for events in side for event in events]
        tokens = dict(zip(sentences, java_tokens(sentences), strict=True))
        scores = []
        for events, truths in zip(*sides, strict=True):
            pairs = [(tokens[t.sentence], tokens[e.sentence]) for e in events for t in truths]
            worth = temporal_iou(spans_of(events), spans_of(truths))
            worth.ravel()[:] *= java_meteor(meteor, pairs) if pairs else []
            scores.append(2 * best_ordered_total(worth) / (len(events) + len(truths)))
        by_file.append(fmean(scores))
    return fmean(by_file)


def _paragraphs(predictions: Videos, files: list[dict[str, str]]) -> dict[str, float]:
    def letters(text: str) -> str:
        return " ".join(re.findall("[a-zA-Z]+", text)).lower()

    references = {
        key: [letters(file[key]) for file in files if key in file] for key in set().union(*files)
    }
    hypotheses = {
        key: [letters(" ".join(event.sentence for event in predictions.get(key, ())))]
        for key in references
    }
    return {
        "paragraph_bleu_4": Bleu(4).compute_score(references, hypotheses, verbose=0)[0][-1],
        "paragraph_meteor": Meteor().compute_score(references, hypotheses)[0],
        "paragraph_cider": Cider().compute_score(references, hypotheses)[0],
    }


if __name__ == "__main__":
    print(json.dumps(score_case(Path(sys.argv[1]))))

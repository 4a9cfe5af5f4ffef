"""Scores a tuner by video-to-text retrieval."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import numpy.typing as npt

from dvcray.events import Event
from dvcray.models.evaluator import SplitScores
from dvcray.models.tuner.config import Level, TunerConfig

if TYPE_CHECKING:
    from dvcray.storage.location import Location

RECALL_RANKS = (1, 5, 10)
RETRIEVAL_SCORES = (
    "loss",
    *(f"{level}_recall_at_{rank}" for level in ("video", "event") for rank in RECALL_RANKS),
)
_QUERIES_AT_ONCE = 1024

Vectors = npt.NDArray[np.float32]


class Aligned(NamedTuple):
    """One video's targets at one level."""

    videos: Vectors
    texts: Vectors
    """(targets, width) unit vectors, each."""
    keys: npt.NDArray[np.int64]
    losses: npt.NDArray[np.float32]
    """(targets,) each."""


class RetrievalEvaluator:
    """A video's texts compete with all others, so they are ranked only in `aggregate`."""

    def __init__(self, events: Mapping[str, tuple[Event, ...]], config: TunerConfig) -> None:
        self.events = events
        self._config = config

    def statistics(self, results: Mapping[str, Mapping[Level, Aligned]]) -> Mapping[str, Any]:
        return results

    def aggregate(self, statistics: Mapping[str, Mapping[Level, Aligned]]) -> SplitScores:
        scores = {"loss": 0.0}
        for level in ("video", "event"):
            aligned = (statistics[video_id][level] for video_id in sorted(statistics))
            videos, texts, keys, losses = map(np.concatenate, zip(*aligned, strict=True))
            if level in self._config.levels:
                scores["loss"] += float(losses.sum()) / max(1, len(losses))
            for rank, recall in retrieval_recall(videos, texts, keys).items():
                scores[f"{level}_recall_at_{rank}"] = recall
        signature = f"retrieval|videos:{len(statistics)}|text:{self._config.text_encoder}"
        return SplitScores(scores, signature)

    def save(self, results: Mapping[str, Mapping[Level, Aligned]], file: "Location") -> None:
        losses = {
            video_id: {level: aligned.losses.tolist() for level, aligned in levels.items()}
            for video_id, levels in sorted(results.items())
        }
        file.write_bytes(json.dumps({"losses": losses}, ensure_ascii=False).encode() + b"\n")


def retrieval_recall(
    videos: Vectors, texts: Vectors, keys: npt.NDArray[np.int64]
) -> dict[int, float]:
    """Recall (0-100) at each rank, for (n, width) unit vectors that pair by row.

    Texts of one key are one candidate. A tie counts against the video, so that a model whose
    vectors have all collapsed into one scores nothing.
    """
    if not len(keys):
        return dict.fromkeys(RECALL_RANKS, 0.0)
    _, first, own = np.unique(keys, return_index=True, return_inverse=True)
    candidates, places = texts[first].T, np.empty(len(keys), np.int64)
    for start in range(0, len(keys), _QUERIES_AT_ONCE):
        some = slice(start, start + _QUERIES_AT_ONCE)
        similarities = videos[some] @ candidates
        right = np.take_along_axis(similarities, own[some, None], axis=1)
        places[some] = (~(similarities < right)).sum(axis=1)
    return {rank: 100 * float(np.mean(places <= rank)) for rank in RECALL_RANKS}

"""Scores a tuner by video-to-text retrieval."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from dvcray.events import Event
from dvcray.models.evaluator import SplitScores
from dvcray.models.tuner.config import Level, TunerConfig
from dvcray.models.tuner.retrieval import RECALL_RANKS, retrieval_recall

if TYPE_CHECKING:
    from dvcray.storage.location import Location

RETRIEVAL_SCORES = (
    "loss",
    *(f"{level}_recall_at_{rank}" for level in ("video", "event") for rank in RECALL_RANKS),
)


@dataclass(frozen=True)
class Aligned:
    """One video's targets at one level."""

    videos: npt.NDArray[np.float32]
    texts: npt.NDArray[np.float32]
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
            fields = (vars(statistics[video_id][level]).values() for video_id in sorted(statistics))
            videos, texts, keys, losses = map(np.concatenate, zip(*fields, strict=True))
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

"""Ranks moments by their cosine with a sentence."""

import heapq
import logging
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from dvcray.retrieval.index import MomentIndex

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hit:
    video: str
    start_seconds: float
    end_seconds: float
    score: float
    """The cosine. It ranks the hits of one query, and is not a probability."""


def best_hits(index: MomentIndex, query: npt.NDArray[np.float32], top: int) -> list[Hit]:
    """Scans the whole index, holding one shard and the best hits so far."""
    import torch  # It widens half precision several times as fast as NumPy.

    hits: list[Hit] = []
    num_bare = 0
    for shard in index.shards():
        scores = (torch.from_numpy(shard.vectors).float() @ torch.from_numpy(query)).numpy()
        best = np.argsort(-scores, kind="stable")[:top]
        found = zip(shard.keys_of(best), shard.spans[best].tolist(), scores[best], strict=True)
        hits += [Hit(index.ids[key], a, b, round(float(score), 5)) for key, (a, b), score in found]
        hits = heapq.nsmallest(top, hits, lambda hit: (-hit.score, hit.video, hit.start_seconds))
        num_bare += int((shard.counts == 0).sum())
    if num_bare:
        log.warning(f"{num_bare:,} of {len(index.ids):,} videos have no features to search")
    return hits

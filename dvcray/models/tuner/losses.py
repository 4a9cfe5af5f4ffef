"""(targets,) losses between unit vectors of frames and of texts, both (targets, width)."""

import torch
from torch import Tensor
from torch.nn import functional

from dvcray.models.ops.collectives import shared_rows


def cosine_loss(videos: Tensor, texts: Tensor) -> Tensor:
    return 1 - (videos * texts).sum(1)


def contrastive_loss(
    videos: Tensor, texts: Tensor, keys: Tensor, temperature: float, across_workers: bool
) -> Tensor:
    """The mean of both directions' InfoNCE. Other targets of the same key are left out of it."""
    # One tensor, so that the backward pass has one exchange and no order to disagree on.
    pairs = torch.stack([videos, texts], dim=1)
    first, (all_pairs, all_keys) = (
        shared_rows(pairs, keys) if across_workers else (0, (pairs, keys))
    )
    own = first + torch.arange(len(keys), device=keys.device)
    others = torch.arange(len(all_keys), device=keys.device) != own[:, None]
    twins = others & (keys[:, None] == all_keys)

    def one_way(anchors: Tensor, candidates: Tensor) -> Tensor:
        logits = (anchors @ candidates.T / temperature).masked_fill(twins, -torch.inf)
        return functional.cross_entropy(logits, own, reduction="none")

    with torch.autocast(keys.device.type, enabled=False):
        return (one_way(videos, all_pairs[:, 1]) + one_way(texts, all_pairs[:, 0])) / 2

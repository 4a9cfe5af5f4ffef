"""The training head of a tuner, which embeds frames and texts in one space, and its losses."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dvcray.models.ops.collectives import shared_rows
from dvcray.models.ops.layers import Dropout
from dvcray.models.tuner.batch import Targets
from dvcray.models.tuner.config import TunerConfig


class Pooling(nn.Module):
    def __init__(self, kind: str, width: int) -> None:
        super().__init__()
        self.kind = kind
        # Attention starts as the mean.
        self.query = nn.Parameter(torch.zeros(width)) if kind == "attention" else None

    def forward(self, members: Tensor, owners: Tensor, num_targets: int) -> Tensor:
        """(targets, width), from (members, width) frames and their (members,) targets."""
        if self.kind == "max":
            return _largest(members, owners, num_targets)
        weights = torch.ones_like(members[:, :1])
        if self.query is not None:
            scores = (members * self.query).sum(1, keepdim=True)
            weights = (scores - _largest(scores.detach(), owners, num_targets)[owners]).exp()
        return _sum(members * weights, owners, num_targets) / _sum(weights, owners, num_targets)


class AlignmentHead(nn.Module):
    def __init__(self, config: TunerConfig, width: int, text_width: int) -> None:
        super().__init__()
        ends_in_linear = config.architecture in ("linear", "conv1_linear")
        self.activation = nn.GELU() if ends_in_linear else nn.Identity()
        self.pooling = Pooling(config.pooling, width)
        dropout = Dropout(config.dropout)
        self.text: nn.Module = nn.Identity()
        if config.project == "text":
            self.video, self.text = nn.Sequential(dropout), nn.Linear(text_width, width, bias=False)
        elif config.architecture in ("linear", "transformer"):
            self.video = nn.Sequential(dropout, nn.Linear(width, text_width))
        else:
            self.video = nn.Sequential(nn.Linear(width, text_width), dropout)

    def forward(self, tuned: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
        """(targets, width) unit vectors of the frames, and of the texts that they should match."""
        members = self.activation(tuned.flatten(0, 1).index_select(0, targets.rows).float())
        pooled = self.pooling(members, targets.owners, len(targets.texts))
        return (
            functional.normalize(self.video(pooled).float()),
            functional.normalize(self.text(targets.texts).float()),
        )


def contrastive_loss(
    videos: Tensor, texts: Tensor, keys: Tensor, temperature: float, across_workers: bool
) -> Tensor:
    """(targets,) symmetric InfoNCE between unit vectors. Targets of one key are not negatives."""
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


def _sum(members: Tensor, owners: Tensor, num_targets: int) -> Tensor:
    return members.new_zeros(num_targets, members.shape[1]).index_add(0, owners, members)


def _largest(members: Tensor, owners: Tensor, num_targets: int) -> Tensor:
    lowest = members.new_full((num_targets, members.shape[1]), -torch.inf)
    return lowest.scatter_reduce(0, owners[:, None].expand_as(members), members, "amax")

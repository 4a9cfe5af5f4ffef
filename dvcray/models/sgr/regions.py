"""What the localiser learns, and how its scores become a span (section 3.4).

Labels, logits and scores are (sentences, 3, snippets), for the start, the centre and the end.
"""

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor
from torch.nn import functional

from dvcray.models.sgr.config import LocaliserConfig
from dvcray.models.sgr.snippets import Floats


def region_labels(
    spans: Floats, num_snippets: int, config: LocaliserConfig
) -> npt.NDArray[np.bool_]:
    """Labels start, centre and end regions, from (sentences, 2) spans in steps of the grid.

    The snippet at a region's middle is positive even if the region is too short to cover it.
    """
    starts, ends = spans.T
    middles = np.stack([starts, (starts + ends) / 2, ends], axis=1)[..., None]
    shares = np.array([config.boundary_reach, config.centre_reach, config.boundary_reach])
    reaches = np.outer(ends - starts, shares)[..., None]
    snippets = np.arange(num_snippets)
    upper = np.minimum(middles + reaches, snippets + 0.5)
    overlaps = upper - np.maximum(middles - reaches, snippets - 0.5)
    nearest = snippets == middles.round().clip(0, num_snippets - 1)
    return np.asarray((overlaps > config.label_above) | nearest)


def balanced_loss(logits: Tensor, labels: Tensor, mask: Tensor) -> Tensor:
    """Equation 9, summed over sentences. `mask` is (sentences, snippets).

    Its weights make it the mean loss of a row's positives plus that of its negatives.
    """
    losses = functional.binary_cross_entropy_with_logits(logits, labels.float(), reduction="none")
    sides = torch.stack([labels, ~labels]) & mask[:, None]
    return ((losses * sides).sum(-1) / sides.sum(-1).clamp(min=1)).sum()


def best_spans(scores: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """(sentences, 2) first and last snippets with the highest sum of three scores, and its mean."""
    starts, centres, ends = scores.unbind(1)
    num_snippets = mask.shape[1]
    firsts, lasts = torch.triu_indices(num_snippets, num_snippets, device=scores.device)
    sums = starts[:, firsts] + centres[:, (firsts + lasts) // 2] + ends[:, lasts]
    highest, best = sums.masked_fill(~mask[:, lasts], -1).max(dim=1)
    return torch.stack([firsts[best], lasts[best]], dim=1), highest / 3

"""The temporal sentence localiser (section 3.4): its network, labels, loss and choice of span.

Labels, logits and scores are (sentences, 3, snippets), for the start, the centre and the end.
"""

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor, nn
from torch.nn import functional

from dvcray.events import Floats
from dvcray.models.ops.layers import AddAndNorm, xavier_linear
from dvcray.models.ops.products import Float32Linear
from dvcray.models.sgr.attention import Padded
from dvcray.models.sgr.config import LocaliserConfig, SGRConfig


class Localiser(nn.Module):
    def __init__(self, config: SGRConfig) -> None:
        super().__init__()
        own = config.localiser
        self.query = xavier_linear(config.width, config.width)
        self.key_and_value = xavier_linear(config.width, 2 * config.width)
        self.merge = AddAndNorm(config.width, config.dropout)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(width, own.width, own.kernel_size, padding=own.kernel_size // 2)
            for width in [config.width] + [own.width] * (own.num_layers - 1)
        )
        self.classifiers = Float32Linear(own.width, 3)

    def forward(self, encoded: Padded, sentences: Padded, videos: Tensor) -> Tensor:
        """The logits (equations 7 and 8). `videos` gives each sentence's row of `encoded`."""
        snippets, mask = encoded.take(videos)
        queries = self.query(encoded.states).index_select(0, videos)
        keys, values = self.key_and_value(sentences.states)[:, None].chunk(2, dim=-1)
        attended = functional.scaled_dot_product_attention(
            queries[:, None], keys, values, sentences.mask[:, None, None]
        )
        states = self.merge(snippets, attended[:, 0]).transpose(1, 2)
        for convolution in self.convolutions:
            # Padding must look like the zeros that a video alone would meet past its end.
            states = convolution(states * mask[:, None]).relu()
        logits: Tensor = self.classifiers(states.transpose(1, 2))
        return logits.transpose(1, 2)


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

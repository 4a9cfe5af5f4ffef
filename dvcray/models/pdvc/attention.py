"""PDVC's attention: the transformer's two kinds, and the standard caption head's."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from dvcray.models.ops.layers import Dropout, xavier_linear
from dvcray.models.ops.products import Float32Linear, Linear
from dvcray.models.ops.recurrent import StepTable, StepWeight
from dvcray.models.pdvc.config import PDVCConfig
from dvcray.models.pdvc.grid import Anchors, Grid


class DeformableAttention(nn.Module):
    """Each head averages a few interpolated samples from every level, near a reference."""

    def __init__(self, config: PDVCConfig) -> None:
        super().__init__()
        self.num_heads = config.num_heads
        self.grid = Grid(config.level_lengths, config.num_points)
        num_samples = config.num_heads * config.num_levels * config.num_points
        # Rounded to bfloat16, offsets would snap to cell centres, where the gradient jumps.
        self.offsets = Float32Linear(config.width, num_samples)
        self.weights = Linear(config.width, num_samples)
        self.values = xavier_linear(config.width, config.width)
        self.output = xavier_linear(config.width, config.width)
        with torch.no_grad():
            self.offsets.weight.zero_()
            self.offsets.bias.copy_(_initial_offsets(config))
            self.weights.weight.zero_()
            self.weights.bias.zero_()

    def forward(self, queries: Tensor, references: Tensor, memory: Tensor) -> Tensor:
        """(videos, queries, width), from queries of that shape and (videos, cells, width) memory.

        References are (videos, queries, 1) centres or (videos, queries, 2) centres and lengths.
        Their first dimension may be left out.
        """
        by_head = (self.num_heads, -1)
        origins, strides = self.grid.anchors(references[..., None, :])
        offsets = self.offsets(queries).unflatten(-1, by_head)
        weights = self.weights(queries).unflatten(-1, by_head).softmax(-1, dtype=origins.dtype)
        cells, shares = self.grid.taps_with_zeros(origins + offsets * strides)
        shares = shares * weights[..., None, :]
        values = self.values(memory).unflatten(-1, by_head)
        mix = _mix_by_matrix if torch.is_grad_enabled() else _mix_by_gathering
        mixed = mix(values, cells.flatten(-2), shares.flatten(-2))
        attended: Tensor = self.output(mixed.flatten(-2))
        return attended


def _mix_by_matrix(values: Tensor, cells: Tensor, shares: Tensor) -> Tensor:
    """(videos, queries, heads, head width) sums of (videos, cells, heads, head width) values.

    `cells` and `shares` are (videos, queries, heads, taps). Spread into a queries-by-cells matrix,
    they make the sum and both its gradients matrix products, which suits training.
    """
    values, cells, shares = values.transpose(1, 2), cells.transpose(1, 2), shares.transpose(1, 2)
    matrix = values.new_zeros(*cells.shape[:-1], values.shape[2])
    return (matrix.scatter_add_(-1, cells, shares.to(values.dtype)) @ values).transpose(1, 2)


def _mix_by_gathering(values: Tensor, cells: Tensor, shares: Tensor) -> Tensor:
    """Gives the weighted sums without gradients, by reading only the tapped cells."""
    num_videos, num_cells, num_heads, _ = values.shape
    first_cells = torch.arange(num_videos, device=cells.device)[:, None, None, None] * num_cells
    heads = torch.arange(num_heads, device=cells.device)[:, None]
    rows = torch.add(first_cells * num_heads + heads, cells, alpha=num_heads)
    table = values.flatten(0, 2).to(shares.dtype)
    rows, shares = rows.flatten(0, 2), shares.flatten(0, 2)
    sums = functional.embedding_bag(rows, table, mode="sum", per_sample_weights=shares)
    return sums.view(*cells.shape[:-1], -1)


def _initial_offsets(config: PDVCConfig) -> Tensor:
    """Deformable DETR's star of directions, one for each head, seen along its first axis."""
    angles = torch.arange(config.num_heads) * (2 * math.pi / config.num_heads)
    directions = angles.cos() / torch.maximum(angles.cos().abs(), angles.sin().abs())
    distances = torch.arange(1.0, config.num_points + 1).repeat(config.num_levels)
    return torch.outer(directions, distances).flatten()


class SelfAttention(nn.Module):
    """Among a video's queries. Positions go into queries and keys, and not into values."""

    def __init__(self, config: PDVCConfig) -> None:
        super().__init__()
        self.num_heads = config.num_heads
        self.dropout = Dropout(config.dropout)
        # The gains give Xavier's bound for the three projections as one matrix.
        self.queries_and_keys = xavier_linear(config.width, 2 * config.width, math.sqrt(3 / 4))
        self.values = xavier_linear(config.width, config.width, math.sqrt(2 / 4))
        self.output = xavier_linear(config.width, config.width)

    def forward(self, states: Tensor, positions: Tensor, visible: Tensor | None) -> Tensor:
        """(videos, queries, width), like `states`. `visible` is (videos, 1, queries, queries)."""
        projected = (*self.queries_and_keys(states + positions).chunk(2, -1), self.values(states))
        queries, keys, values = (
            part.unflatten(-1, (self.num_heads, -1)).transpose(1, 2) for part in projected
        )
        # Written out, because torch's fused CPU kernel takes no dropout and its fallback is slow.
        scores = (queries * queries.shape[-1] ** -0.5) @ keys.mT
        if visible is not None:
            scores = scores.masked_fill(~visible, -math.inf)
        mixed = self.dropout(scores.softmax(-1)) @ values
        attended: Tensor = self.output(mixed.transpose(1, 2).flatten(-2))
        return attended


class SoftAttention(nn.Module):
    """The parameters of deformable soft attention. `MemoryAttention` applies them to a batch."""

    def __init__(self, config: PDVCConfig) -> None:
        super().__init__()
        num_samples = config.num_levels * config.num_points
        hidden_width = config.caption.width
        self.grid = Grid(config.level_lengths, config.num_points)
        self.query_offsets = Linear(config.width, num_samples)
        self.hidden_offsets = Linear(hidden_width, num_samples, bias=False)
        self.values = xavier_linear(config.width, config.width)
        self.keys = Linear(config.width, hidden_width)
        self.probe = Linear(hidden_width, hidden_width)
        self.score = Float32Linear(hidden_width, 1, bias=False)
        spread = torch.arange(config.num_points) - (config.num_points - 1) / 2
        with torch.no_grad():
            self.query_offsets.weight.zero_()
            self.query_offsets.bias.copy_(spread.repeat(config.num_levels))
            self.hidden_offsets.weight.zero_()

    def aim(self, states: Tensor, anchors: Anchors) -> Anchors:
        """Moves (n, samples) anchors by the part of the offsets that (n, width) queries decide."""
        origins, strides = anchors
        return Anchors(origins + self.query_offsets(states) * strides, strides)


class MemoryAttention:
    """Soft attention over one (videos, cells, width) memory.

    A sample's shares add up to 1, so interpolating commutes with the key projection, bias and all.
    Cells are therefore projected once, instead of samples at every word.

    The additive attention's tanh(x) is taken as 2 sigmoid(2x) - 1, which a CPU computes several
    times faster. The softmax ignores the 1.
    """

    def __init__(self, attention: SoftAttention, memory: Tensor) -> None:
        self._attention = attention
        self._num_cells = memory.shape[1]
        values = attention.values(memory.flatten(0, 1))
        keys = attention.keys(values) + attention.probe.bias
        self._doubled_keys = StepTable(2 * keys)
        self._values = StepTable(values.to(keys.dtype))
        self._from_hidden = StepWeight(
            torch.cat([attention.hidden_offsets.weight, 2 * attention.probe.weight])
        )

    def __call__(self, hidden: Tensor, videos: Tensor, anchors: Anchors) -> Tensor:
        """(n, width) contexts for (n, caption width) LSTM states, in (n,) videos."""
        origins, strides = anchors
        from_hidden = self._from_hidden(hidden).to(hidden.dtype)
        offsets, doubled_probes = from_hidden.split([origins.shape[1], hidden.shape[1]], dim=1)
        cells, shares = self._attention.grid.taps_with_edges(origins + offsets * strides)
        rows = cells + videos[:, None, None] * self._num_cells
        # Samples first: the probes then broadcast over whole blocks, and their gradient adds them.
        energies = self._doubled_keys(rows.permute(2, 0, 1), shares.permute(2, 0, 1))
        scores = self._attention.score(energies.add_(doubled_probes).sigmoid_()).squeeze(-1)
        weights = (2 * scores.T).softmax(-1)
        return self._values(rows.flatten(1), (shares * weights[:, None]).flatten(1))

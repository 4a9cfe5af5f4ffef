"""Deformable soft attention: the standard caption head's look at the video before each word."""

import torch
from torch import Tensor, nn

from dvcray.models.ops.layers import xavier_linear
from dvcray.models.ops.precision import Float32Linear
from dvcray.models.ops.products import Linear
from dvcray.models.ops.recurrent import StepTable, StepWeight
from dvcray.models.pdvc.config import PDVCConfig
from dvcray.models.pdvc.grid import Anchors, Grid


class SoftAttention(nn.Module):
    """The parameters. `MemoryAttention` applies them to a batch of videos."""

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

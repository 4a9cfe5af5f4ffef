"""Deformable soft attention: the standard caption head's look at the video before each word."""

import torch
from torch import Tensor, nn

from dvcray.models.layers import xavier_linear
from dvcray.models.pdvc.config import PDVCConfig
from dvcray.models.pdvc.grid import Anchors, Grid
from dvcray.models.recurrent import StepTable, StepWeight


class SoftAttention(nn.Module):
    """The parameters. `Glances` applies them to a batch of videos."""

    def __init__(self, config: PDVCConfig) -> None:
        super().__init__()
        num_samples = config.num_levels * config.num_points
        hidden_width = config.caption.width
        self.grid = Grid(config.level_lengths, config.num_points)
        self.query_offsets = nn.Linear(config.width, num_samples)
        self.hidden_offsets = nn.Linear(hidden_width, num_samples, bias=False)
        self.values = xavier_linear(config.width, config.width)
        self.keys = nn.Linear(config.width, hidden_width)
        self.probe = nn.Linear(hidden_width, hidden_width)
        self.score = nn.Linear(hidden_width, 1, bias=False)
        spread = torch.arange(config.num_points) - (config.num_points - 1) / 2
        with torch.no_grad():
            self.query_offsets.weight.zero_()
            self.query_offsets.bias.copy_(spread.repeat(config.num_levels))
            self.hidden_offsets.weight.zero_()

    def aim(self, states: Tensor, anchors: Anchors) -> Anchors:
        """Moves (n, samples) anchors by the part of the offsets that (n, width) queries decide."""
        origins, strides = anchors
        return Anchors(origins + self.query_offsets(states) * strides, strides)


class Glances:
    """Soft attention over one (videos, cells, width) memory.

    A sample's shares add up to 1, so interpolating commutes with the key projection, bias and all.
    Cells are therefore projected once, instead of samples at every word.
    """

    def __init__(self, attention: SoftAttention, memory: Tensor) -> None:
        self._grid = attention.grid
        self._num_cells = memory.shape[1]
        self._score = attention.score.weight[0]
        values = attention.values(memory.flatten(0, 1))
        keys = attention.keys(values).to(self._score.dtype) + attention.probe.bias
        self._keys = StepTable(keys)
        self._values = StepTable(values.to(self._score.dtype))
        self._from_hidden = StepWeight(
            torch.cat([attention.hidden_offsets.weight, attention.probe.weight])
        )

    def __call__(self, hidden: Tensor, videos: Tensor, anchors: Anchors) -> Tensor:
        """(n, width) contexts for (n, caption width) LSTM states, in (n,) videos."""
        num_captions, num_samples = anchors.origins.shape
        from_hidden = self._from_hidden(hidden).to(self._score.dtype)
        offsets, probes = from_hidden.split([num_samples, len(self._score)], dim=1)
        cells, shares = self._grid.taps_with_edges(anchors.origins + offsets * anchors.strides)
        rows = cells + videos[:, None, None] * self._num_cells
        keys = self._keys(rows.mT.flatten(0, 1), shares.mT.flatten(0, 1))
        energies = (keys.view(num_captions, num_samples, -1) + probes[:, None]).tanh_()
        weights = (energies @ self._score).softmax(-1, dtype=shares.dtype)
        return self._values(rows.flatten(1), (shares * weights[:, None]).flatten(1))

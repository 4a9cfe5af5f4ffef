"""From frame features to the memory: a pyramid of cells that have attended to one another."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from dvcray.models.ops.layers import AddAndNorm, FeedForward, sine_embedding, xavier_linear
from dvcray.models.ops.products import matmul_dtype
from dvcray.models.pdvc.attention import DeformableAttention
from dvcray.models.pdvc.config import PDVCConfig

_MAX_DURATION_SECONDS = 256


class Level(nn.Module):
    """A convolution over time, then GroupNorm: kernel 1, or to halve, kernel 3 and stride 2.

    It is a linear layer over windows, so that channels stay last, as the transformer wants them.
    """

    def __init__(self, config: PDVCConfig, in_width: int, halves: bool) -> None:
        super().__init__()
        self.halves = halves
        kernel = 3 if halves else 1
        # Xavier's bound for a convolution counts the kernel in the fan-out too.
        gain = math.sqrt((kernel * in_width + config.width) / (kernel * (in_width + config.width)))
        self.convolution = xavier_linear(kernel * in_width, config.width, gain)
        self.norm = nn.GroupNorm(config.num_norm_groups, config.width)

    def forward(self, rows: Tensor) -> Tensor:
        """(videos, length, in_width) to (videos, the same length or half of it, width)."""
        if self.halves:
            rows = functional.pad(rows, (0, 0, 1, 1)).unfold(1, 3, 2).transpose(2, 3).flatten(2)
        convolved = self.convolution(rows).to(self.norm.weight.dtype)
        level: Tensor = self.norm(convolved.transpose(1, 2)).transpose(1, 2)
        return level


class Pyramid(nn.Module):
    def __init__(self, config: PDVCConfig, feature_width: int) -> None:
        super().__init__()
        self.levels = nn.ModuleList(
            Level(config, feature_width if index < 2 else config.width, halves=index > 0)
            for index in range(config.num_levels)
        )

    def forward(self, features: Tensor) -> Tensor:
        """(videos, frames, feature_width) to (videos, cells, width), the levels end to end."""
        outputs: list[Tensor] = []
        for index, level in enumerate(self.levels):
            outputs.append(level(features if index < 2 else outputs[-1]))
        return torch.cat(outputs, dim=1)


class Positions(nn.Module):
    """Position embeddings of each cell's time and level, and of the video's duration."""

    def __init__(self, config: PDVCConfig) -> None:
        super().__init__()
        lengths = config.level_lengths
        times = torch.cat([(torch.arange(length) + 0.5) / (length + 1e-6) for length in lengths])
        cell_levels = [level for level, length in enumerate(lengths) for _ in range(length)]
        self.sines = nn.Buffer(sine_embedding(times, config.width // 2), persistent=False)
        self.cell_levels = nn.Buffer(torch.tensor(cell_levels), persistent=False)
        self.duration = nn.Linear(_MAX_DURATION_SECONDS, config.width // 2)
        self.levels = nn.Parameter(torch.randn(len(lengths), config.width))

    def forward(self, durations_seconds: Tensor) -> Tensor:
        """(videos,) to (videos, cells, width)."""
        seconds = torch.arange(1, _MAX_DURATION_SECONDS + 1, device=durations_seconds.device)
        durations = self.duration((seconds <= durations_seconds[:, None]).to(self.levels.dtype))
        half = self.sines.shape[-1]
        of_cell = functional.pad(self.sines, (0, half))
        of_cell = of_cell + self.levels.index_select(0, self.cell_levels)
        return of_cell + functional.pad(durations, (half, 0))[:, None]


class EncoderLayer(nn.Module):
    def __init__(self, config: PDVCConfig) -> None:
        super().__init__()
        self.attention = DeformableAttention(config)
        self.after_attention = AddAndNorm(config.width, config.dropout)
        self.feedforward = FeedForward(config.width, config.feedforward_width, config.dropout)

    def forward(self, cells: Tensor, positions: Tensor) -> Tensor:
        """Applies one encoder layer. Inputs and output are (videos, cells, width)."""
        attended = self.attention(cells + positions, self.attention.grid.cell_centres, cells)
        updated: Tensor = self.feedforward(self.after_attention(cells, attended))
        return updated


class Encoder(nn.Module):
    def __init__(self, config: PDVCConfig, feature_width: int) -> None:
        super().__init__()
        self.pyramid = Pyramid(config, feature_width)
        self.positions = Positions(config)
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(config.num_encoder_layers))

    def forward(self, features: Tensor, durations_seconds: Tensor) -> Tensor:
        """(videos, frames, feature_width) and (videos,) to (videos, cells, width).

        Only matrix products read the result, so it comes in their precision.
        """
        dtype = matmul_dtype(self.positions.levels)
        cells: Tensor = self.pyramid(features.to(dtype))
        positions = self.positions(durations_seconds)
        for layer in self.layers:
            cells = layer(cells, positions)
        return cells.to(dtype)

"""The part of a tuner that is kept: (videos, frames, width) features in, the same shape out."""

import torch
from torch import Tensor, nn

from dvcray.models.ops.collectives import SharedBatchNorm
from dvcray.models.ops.layers import Dropout, sine_embedding
from dvcray.models.tuner.config import TunerConfig


class Depthwise(nn.Conv1d):
    """Slides along the middle axis of (videos, length, channels), each channel alone."""

    def __init__(self, channels: int, kernel_size: int) -> None:
        super().__init__(channels, channels, kernel_size, padding=kernel_size // 2, groups=channels)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.mT).mT


class SwapAxes(nn.Module):
    def forward(self, states: Tensor) -> Tensor:
        return states.mT


class AddPositions(nn.Module):
    def forward(self, states: Tensor) -> Tensor:
        _, num_frames, width = states.shape
        centres = (torch.arange(num_frames, device=states.device) + 0.5) / num_frames
        return states + sine_embedding(centres, width)


class TunerNetwork(nn.Module):
    def __init__(self, config: TunerConfig, width: int) -> None:
        super().__init__()
        self.config, self.width = config, width
        self.layers = nn.Sequential(*_layers(config, width))
        self.gate = nn.Parameter(torch.zeros(width)) if config.residual else None

    def forward(self, features: Tensor) -> Tensor:
        features = features.float()
        tuned: Tensor = self.layers(features)
        return tuned if self.gate is None else torch.addcmul(features, self.gate, tuned.float())


def _layers(config: TunerConfig, width: int) -> list[nn.Module]:
    def convolution(channels: int = width) -> nn.Module:
        return Depthwise(channels, config.kernel_size)

    def norm(channels: int = width) -> nn.Module:
        return SharedBatchNorm(channels)

    def linear() -> nn.Module:
        return nn.Linear(width, width)

    gelu, dropout, frames = nn.GELU(), Dropout(config.dropout), config.num_frames
    match config.architecture:
        case "linear":
            return [linear(), norm(), gelu, dropout, linear(), norm()]
        case "conv1":
            return [convolution(), gelu, norm(), convolution()]
        case "conv1_linear":
            return [convolution(), norm(), gelu, convolution(), norm(), dropout, linear()]
        case "conv2":
            across_features = [convolution(frames), norm(frames), gelu, convolution(frames)]
            return [SwapAxes(), *across_features, SwapAxes()]
        case "transformer":
            return _transformer(config, width)


def _transformer(config: TunerConfig, width: int) -> list[nn.Module]:
    inner = config.transformer
    blocks = [
        nn.TransformerEncoderLayer(
            inner.width,
            inner.num_heads,
            2 * inner.width,
            config.dropout,
            activation="gelu",
            batch_first=True,
            norm_first=True,
        )
        for _ in range(inner.num_layers)
    ]
    entry = [nn.LayerNorm(width), nn.Linear(width, inner.width), AddPositions()]
    return [*entry, *blocks, nn.LayerNorm(inner.width), nn.Linear(inner.width, width)]

"""The contextual video encoder (equation 1)."""

from torch import Tensor, nn

from dvcray.models.ops.layers import AddAndNorm, Dropout, FeedForward, xavier_linear
from dvcray.models.sgr.attention import Attention, Padded, with_positions
from dvcray.models.sgr.config import SGRConfig


class EncoderLayer(nn.Module):
    def __init__(self, config: SGRConfig) -> None:
        super().__init__()
        self.attention = Attention(config.width, config.num_heads)
        self.finish = AddAndNorm(config.width, config.dropout)
        self.feedforward = FeedForward(config.width, config.feedforward_width, config.dropout)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        attended = self.attention(states, self.attention.remember(states, mask))
        updated: Tensor = self.feedforward(self.finish(states, attended))
        return updated


class Encoder(nn.Module):
    def __init__(self, config: SGRConfig, feature_width: int) -> None:
        super().__init__()
        self.project = xavier_linear(feature_width, config.width)
        # Backbones differ in scale, and the features must neither drown the positions nor vanish.
        self.norm = nn.LayerNorm(config.width)
        self.dropout = Dropout(config.dropout)
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(config.num_layers))

    def forward(self, features: Tensor, mask: Tensor) -> Padded:
        """Encodes (videos, snippets, feature_width) features."""
        projected = self.project(features.to(self.project.weight.dtype))
        states = self.dropout(with_positions(self.norm(projected)))
        for layer in self.layers:
            states = layer(states, mask)
        return Padded(states, mask)

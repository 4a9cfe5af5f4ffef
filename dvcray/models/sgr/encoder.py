"""The contextual video encoder (equation 1)."""

from torch import Tensor, nn

from dvcray.features.spec import FeatureSpec
from dvcray.models.ops.inputs import Inputs
from dvcray.models.ops.layers import AddAndNorm, Dropout, FeedForward, xavier_linear
from dvcray.models.sgr.attention import Attention, Padded, with_positions
from dvcray.models.sgr.config import SGRConfig

# Its words come from the features, so they weigh more beside their change than in PDVC-plus.
_FEATURE_WEIGHT = 8.0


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
    def __init__(self, config: SGRConfig, feature_width: int, masked: FeatureSpec | None) -> None:
        super().__init__()
        self.inputs = Inputs(config.inputs, feature_width, masked, _FEATURE_WEIGHT)
        self.project = xavier_linear(self.inputs.width, config.width)
        # Backbones differ in scale, and the features must neither drown the positions nor vanish.
        self.norm = nn.LayerNorm(config.width)
        self.dropout = Dropout(config.dropout)
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(config.num_layers))

    def forward(self, features: Tensor, mask: Tensor) -> Padded:
        """Encodes (videos, snippets, feature_width) features."""
        projected = self.project(self.inputs(features.to(self.project.weight.dtype), mask))
        states = self.dropout(with_positions(self.norm(projected)))
        for layer in self.layers:
            states = layer(states, mask)
        return Padded(states, mask)

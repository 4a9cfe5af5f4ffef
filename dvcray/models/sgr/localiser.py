"""The temporal sentence localiser (equations 7 and 8)."""

from torch import Tensor, nn
from torch.nn import functional

from dvcray.models.ops.layers import AddAndNorm, xavier_linear
from dvcray.models.ops.precision import Float32Linear
from dvcray.models.sgr.attention import Padded
from dvcray.models.sgr.config import SGRConfig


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
        """(sentences, 3, snippets) logits. `videos` gives each sentence's row of `encoded`."""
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

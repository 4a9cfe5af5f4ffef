"""The transformer decoder (equations 3 to 5). With two paths, it is the refining one (10)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, cast

from torch import Tensor, nn
from torch.nn import functional

from dvcray.models.ops.layers import AddAndNorm, Dropout, FeedForward
from dvcray.models.sgr.attention import Attention, Memory, Padded, with_positions
from dvcray.models.sgr.config import SGRConfig

VIDEO, SENTENCE = "video", "sentence"
"""The paths: what a decoder may attend to."""


@dataclass(frozen=True)
class Cache:
    """Each layer's keys and values."""

    paths: Sequence[Mapping[str, Memory]]
    words: Sequence[Memory] = ()
    """The keys and values of the tokens read so far."""

    @property
    def num_sources(self) -> int:
        return len(next(iter(self.paths[0].values())).keys)

    def take(self, sources: Tensor | None, rows: Tensor) -> Self:
        """Keeps these rows of the words, and these of the paths' sources, or all."""
        paths = self.paths
        if sources is not None:
            paths = [{name: path.take(sources) for name, path in each.items()} for each in paths]
        return type(self)(paths, [memory.take(rows) for memory in self.words])


class DecoderLayer(nn.Module):
    def __init__(self, config: SGRConfig, paths: Sequence[str]) -> None:
        super().__init__()
        self.attention = Attention(config.width, config.num_heads)
        self.finish_attention = AddAndNorm(config.width, config.dropout)
        self.paths = nn.ModuleDict({n: Attention(config.width, config.num_heads) for n in paths})
        self.finish_paths = AddAndNorm(config.width, config.dropout)
        self.feedforward = FeedForward(config.width, config.feedforward_width, config.dropout)

    def remember(self, sources: Mapping[str, Padded]) -> dict[str, Memory]:
        return {n: cast(Attention, path).remember(*sources[n]) for n, path in self.paths.items()}

    def forward(
        self, states: Tensor, paths: Mapping[str, Memory], earlier: Memory | None
    ) -> tuple[Tensor, Memory]:
        words = self.attention.remember(states)
        if earlier is not None:
            words = earlier.followed_by(words)
        states = self.finish_attention(states, self.attention(states, words, earlier is None))
        first, *others = (path(states, paths[name]) for name, path in self.paths.items())
        return self.feedforward(self.finish_paths(states, sum(others, first))), words


class Decoder(nn.Module):
    def __init__(self, config: SGRConfig, num_tokens: int, paths: Sequence[str]) -> None:
        super().__init__()
        self.embedding = nn.Embedding(num_tokens, config.width)
        # It is the output layer too, which needs small weights. Inputs are scaled back up.
        nn.init.normal_(self.embedding.weight, std=config.width**-0.5)
        self.dropout = Dropout(config.dropout)
        self.layers = nn.ModuleList(DecoderLayer(config, paths) for _ in range(config.num_layers))

    def remember(self, sources: Mapping[str, Padded]) -> Cache:
        return Cache([cast(DecoderLayer, layer).remember(sources) for layer in self.layers])

    def forward(self, tokens: Tensor, cache: Cache) -> tuple[Tensor, Cache]:
        """The last layer's states for (rows, length) tokens, and the cache with them in it.

        Once the cache holds words, tokens come one at a time.
        """
        num_read = cache.words[0].keys.shape[2] if cache.words else 0
        embedded = self.embedding(tokens) * self.embedding.embedding_dim**0.5
        states = self.dropout(with_positions(embedded, num_read))
        words = []
        for index, layer in enumerate(self.layers):
            earlier = cache.words[index] if cache.words else None
            states, memory = layer(states, cache.paths[index], earlier)
            words.append(memory)
        return states, Cache(cache.paths, words)

    def read(self, tokens: Tensor, cache: Cache) -> Tensor:
        """The states alone, by teacher forcing."""
        return cast(Tensor, self(tokens, cache)[0])

    def logits(self, states: Tensor) -> Tensor:
        return functional.linear(states, self.embedding.weight).float()

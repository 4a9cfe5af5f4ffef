"""Multi-head attention (equation 2) over padded sequences, with keys and values that are kept."""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from dvcray.models.ops.layers import sine_embedding, xavier_linear


class Padded(NamedTuple):
    states: Tensor
    """(rows, length, width)"""
    mask: Tensor
    """(rows, length), false on padding. Each row has at least one state."""

    def take(self, rows: Tensor) -> Self:
        return type(self)(self.states.index_select(0, rows), self.mask[rows])


class Memory(NamedTuple):
    keys: Tensor
    """(rows, heads, length, head_width), like the values."""
    values: Tensor
    mask: Tensor | None = None
    """(rows, 1, 1, length)"""

    def take(self, rows: Tensor) -> Self:
        keys, values = self.keys.index_select(0, rows), self.values.index_select(0, rows)
        return type(self)(keys, values, None if self.mask is None else self.mask[rows])

    def followed_by(self, later: Self) -> Self:
        keys = torch.cat([self.keys, later.keys], dim=2)
        return type(self)(keys, torch.cat([self.values, later.values], dim=2))


class Attention(nn.Module):
    def __init__(self, width: int, num_heads: int) -> None:
        super().__init__()
        self.heads = (num_heads, width // num_heads)
        self.query = xavier_linear(width, width)
        self.key_and_value = xavier_linear(width, 2 * width)
        self.output = xavier_linear(width, width)

    def remember(self, states: Tensor, mask: Tensor | None = None) -> Memory:
        both = self.key_and_value(states).unflatten(-1, (2, *self.heads))
        keys, values = both.permute(2, 0, 3, 1, 4)
        return Memory(keys, values, None if mask is None else mask[:, None, None])

    def forward(self, states: Tensor, memory: Memory, causal: bool = False) -> Tensor:
        """Several rows in turn, such as a sentence's beams, may share one row of the memory."""
        num_rows = len(memory.keys)
        num_queries = states.shape[1] * (len(states) // num_rows if num_rows else 1)
        queries = self.query(states).view(num_rows, num_queries, *self.heads).transpose(1, 2)
        mixed = functional.scaled_dot_product_attention(
            queries, memory.keys, memory.values, memory.mask, is_causal=causal
        )
        attended: Tensor = self.output(mixed.transpose(1, 2).reshape(states.shape))
        return attended


def with_positions(states: Tensor, first: int = 0) -> Tensor:
    """(rows, length, width) states plus the original transformer's sinusoids."""
    _, length, width = states.shape
    indices = torch.arange(first, first + length, device=states.device, dtype=torch.float32)
    return states + sine_embedding(indices / (2 * math.pi), width)

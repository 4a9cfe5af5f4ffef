"""Small blocks that any model may use."""

import math
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from dvcray.models.ops.products import Linear


class Dropout(nn.Module):
    """Like `nn.Dropout`, but several times faster on a CPU, where the random numbers are the cost.

    There, each 64-bit draw decides four elements, so the rate is rounded to a multiple of 2^-16.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, states: Tensor) -> Tensor:
        num_dropped = round(self.rate * 2**16)
        is_eager = not torch.compiler.is_compiling()
        if not (self.training and is_eager and states.is_cpu and 0 < num_dropped < 2**16):
            return functional.dropout(states, self.rate, self.training)
        draws = torch.empty(-(-states.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        kept = draws.view(torch.int16)[: states.numel()].ge_(num_dropped - 2**15)
        # The scale stays out of the mask, where bfloat16 would round it.
        return (states * kept.view(states.shape).to(states.dtype)).div_(1 - num_dropped / 2**16)


class Frozen(nn.Module):
    """Keeps a trained network as it is: no gradients, no dropout and no new statistics."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return self

    @torch.no_grad()
    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = self.network(input)
        return output


class AddAndNorm(nn.Module):
    """The end of a post-norm transformer block."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)
        self.norm = nn.LayerNorm(width)

    def forward(self, states: Tensor, update: Tensor) -> Tensor:
        normalized: Tensor = self.norm(states + self.dropout(update))
        return normalized


class FeedForward(nn.Module):
    """A post-norm ReLU block, with its residual connection."""

    def __init__(self, width: int, hidden_width: int, dropout: float) -> None:
        super().__init__()
        self.expand = Linear(width, hidden_width)
        self.dropout = Dropout(dropout)
        self.contract = Linear(hidden_width, width)
        self.finish = AddAndNorm(width, dropout)
        nn.init.xavier_uniform_(self.expand.weight)
        nn.init.xavier_uniform_(self.contract.weight)

    def forward(self, states: Tensor) -> Tensor:
        hidden = self.dropout(functional.relu(self.expand(states)))
        updated: Tensor = self.finish(states, self.contract(hidden))
        return updated


def xavier_linear(in_width: int, out_width: int, gain: float = 1.0) -> nn.Linear:
    """A linear layer with Xavier-uniform weights and a zero bias."""
    layer = Linear(in_width, out_width)
    nn.init.xavier_uniform_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def sine_embedding(fractions: Tensor, width: int) -> Tensor:
    """(..., width) sines and cosines in turn, of (...) values that make one turn from 0 to 1."""
    exponents = torch.arange(0, width, 2, device=fractions.device, dtype=fractions.dtype) / width
    angles = 2 * math.pi * fractions[..., None] / 10_000**exponents
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)

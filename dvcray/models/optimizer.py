"""A phase's optimiser and its learning-rate schedule."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import torch

from dvcray.config.settings import Settings, fraction, non_negative, positive


@dataclass(frozen=True)
class OptimizerConfig(Settings):
    kind: Literal["adam", "adamw"] = "adam"
    """`adam` adds the weight decay to the gradient; `adamw` keeps it apart."""
    learning_rate: float = positive(5e-5)
    weight_decay: float = non_negative(1e-4)
    epsilon: float = positive(1e-8)
    max_gradient_norm: float = positive(100.0)
    schedule: Literal["step", "cosine"] = "step"
    """`step` halves the rate at each of `halve_at_epochs`; `cosine` falls to `final_rate`."""
    halve_at_epochs: tuple[int, ...] = (8, 11, 14, 17, 20, 23, 26)
    """The epochs, counted from 0, at whose start the `step` schedule halves the rate."""
    final_rate: float = non_negative(0.0)
    """Where the cosine ends."""
    hold_epochs: int = non_negative(0)
    """The cosine begins after this many epochs at the full rate."""
    warmup_fraction: float = fraction(0.0)
    """The share of all steps over which the rate rises from 0."""

    def build(self, parameters: Iterable[torch.nn.Parameter]) -> torch.optim.Optimizer:
        return torch.optim.Adam(
            parameters,
            lr=self.learning_rate,
            eps=self.epsilon,
            weight_decay=self.weight_decay,
            decoupled_weight_decay=self.kind == "adamw",
            fused=True,
        )

    def rate_at(self, step: int, steps_per_epoch: int, num_epochs: int) -> float:
        """The rate for a step counted from 0. It has no state, so resuming cannot disturb it."""
        num_steps = steps_per_epoch * num_epochs
        warmup = min(1.0, (step + 1) / max(1.0, self.warmup_fraction * num_steps))
        if self.schedule == "cosine":
            num_held = self.hold_epochs * steps_per_epoch
            angle = math.pi * max(0, step - num_held) / max(1, num_steps - num_held)
            decay = (1 + math.cos(angle)) / 2
            return warmup * (self.learning_rate * decay + self.final_rate * (1 - decay))
        num_halvings = sum(step // steps_per_epoch >= epoch for epoch in self.halve_at_epochs)
        return self.learning_rate * warmup * 0.5**num_halvings

"""Working with autocast, and around it."""

import torch
from torch import Tensor, nn


def matmul_dtype(weight: Tensor) -> torch.dtype:
    """The type in which a product with this weight runs. An input used twice is cast once to it."""
    device = weight.device.type
    return torch.get_autocast_dtype(device) if _is_autocasting(device) else weight.dtype


class Float32Linear(nn.Linear):
    """Ignores autocast. For outputs such as spans, which bfloat16's 8 bits would blur."""

    def forward(self, input: Tensor) -> Tensor:
        if not _is_autocasting(input.device.type):
            return super().forward(input)
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.float())


def _is_autocasting(device: str) -> bool:
    return torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)

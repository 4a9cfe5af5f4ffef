"""Matrix products and linear layers: their precision under autocast, and the fastest CPU library.

In float32 torch calls MKL, which on AMD's processors is a fifth slower than oneDNN, and half as
fast on a few rows. torch offers oneDNN only as an operator with no gradient.
"""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from dvcray.runtime.hardware import Hardware

# Below these, oneDNN's cost for a call, or for a transposed weight, outweighs its speed.
_MIN_WEIGHTS = 2**16
_MIN_ROWS_IF_TRANSPOSED = 64


@cache
def prefers_onednn() -> bool:
    is_amd = "AMD" in str(torch.cpu.get_capabilities().get("cpu_name"))
    return is_amd and torch.backends.mkldnn.is_available()


def multiply(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear` of (rows, in) inputs, for use where no gradient is recorded."""
    if weight.is_mkldnn or _suits_onednn(weight, len(inputs)):
        product: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
        return product
    return functional.linear(inputs, weight, bias)


def packed(weight: Tensor) -> Tensor:
    """Prepacks a weight in oneDNN's layout for many calls of `multiply`, where that is faster."""
    is_native = weight.is_cpu and weight.dtype in (torch.float32, Hardware.choose("cpu").dtype)
    if is_native and weight.numel() >= _MIN_WEIGHTS and prefers_onednn():
        weight = torch.ops.mkldnn._reorder_linear_weight(weight.detach())
    return weight


def matmul_dtype(weight: Tensor) -> torch.dtype:
    """The dtype in which a product with this weight runs, given autocast."""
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


class Linear(nn.Linear):
    """A linear layer that uses oneDNN in inference. A gradient in Python would undo the gain."""

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_grad_enabled() or input.dtype != matmul_dtype(self.weight):
            return super().forward(input)
        output = multiply(input.reshape(-1, self.in_features), self.weight, self.bias)
        return output.view(*input.shape[:-1], self.out_features)


def _suits_onednn(weight: Tensor, num_rows: int) -> bool:
    if num_rows < (1 if weight.is_contiguous() else _MIN_ROWS_IF_TRANSPOSED):
        return False
    is_float32 = weight.is_cpu and matmul_dtype(weight) == torch.float32
    return is_float32 and weight.numel() >= _MIN_WEIGHTS and prefers_onednn()

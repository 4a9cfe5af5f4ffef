"""Matrices that a recurrence uses at every step, with their gradients worked out once.

Left to autograd, every step makes a gradient as large as the matrix and adds it to the others.
Here a step only notes its small factors, and one product at the end turns all the notes into the
gradient. Autograd runs that last, since every step depends on the node that does it. A compiled
step cannot keep notes, and takes the plain form, which the compiler fuses.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from dvcray.models.ops.precision import matmul_dtype
from dvcray.models.ops.products import multiply, packed
from dvcray.models.ops.weighted_rows import share_gradient, sum_rows, table_gradient

_Notes = list[tuple[Tensor, ...]]


class StepWeight:
    """A linear map without a bias, for one forward pass."""

    def __init__(self, weight: Tensor) -> None:
        self._notes: _Notes = []
        self._plain = weight = weight.to(matmul_dtype(weight))
        self._weight = _settle(weight, self._notes, lambda inputs, slopes: slopes.T @ inputs)
        self._packed = None if torch.is_grad_enabled() else packed(weight)

    def __call__(self, inputs: Tensor) -> Tensor:
        """(n, in) to (n, out)."""
        inputs = inputs.to(self._plain.dtype)
        if torch.compiler.is_compiling():
            return inputs @ self._plain.T
        if self._packed is not None:
            return multiply(inputs, self._packed)
        return _multiply(inputs, self._weight, self._notes)


class StepTable:
    """A (rows, width) table from which one forward pass takes weighted sums of rows."""

    def __init__(self, table: Tensor) -> None:
        self._notes: _Notes = []
        self._plain, num_rows = table, len(table)
        self._table = _settle(
            table, self._notes, lambda *factors: table_gradient(num_rows, *factors)
        )

    def __call__(self, rows: Tensor, shares: Tensor) -> Tensor:
        """(..., taps) row numbers and shares to (..., width). `taps` is the same in all calls."""
        if torch.compiler.is_compiling():
            return (self._plain[rows] * shares[..., None]).sum(-2, dtype=shares.dtype)
        return _sum_rows(rows, shares, self._table, self._notes)


class _Settle(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Tensor, notes: _Notes, gradient: Callable[..., Tensor]) -> Tensor:
        ctx.notes, ctx.gradient = notes, gradient
        ctx.set_materialize_grads(False)
        return matrix.view_as(matrix)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, _: None) -> tuple[Tensor, None, None]:
        factors = [torch.cat(factor) for factor in zip(*ctx.notes, strict=True)]
        ctx.notes.clear()
        return ctx.gradient(*factors), None, None


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, notes: _Notes) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.notes = notes
        return multiply(inputs, weight)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor | None, None, None]:
        inputs, weight = ctx.saved_tensors
        if ctx.needs_input_grad[1]:
            ctx.notes.append((inputs.detach(), slopes))
        return multiply(slopes, weight.T) if ctx.needs_input_grad[0] else None, None, None


class _RowSums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, shares: Tensor, table: Tensor, notes: _Notes) -> Tensor:
        ctx.notes, ctx.shape = notes, rows.shape
        rows, shares = rows.flatten(0, -2), shares.flatten(0, -2)
        ctx.save_for_backward(rows, shares, table)
        # Detached, it no longer counts as a view, so the caller may change it in place.
        return sum_rows(table, rows, shares).view(*ctx.shape[:-1], -1).detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, slopes: Tensor) -> tuple[None, Tensor, None, None]:
        rows, shares, table = ctx.saved_tensors
        slopes = slopes.flatten(0, -2)
        if ctx.needs_input_grad[2]:
            ctx.notes.append((rows, shares.detach(), slopes))
        return None, share_gradient(table, rows, slopes).view(ctx.shape), None, None


_settle: Callable[..., Tensor] = _Settle.apply
_multiply: Callable[..., Tensor] = _Product.apply
_sum_rows: Callable[..., Tensor] = _RowSums.apply
